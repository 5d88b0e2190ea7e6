"""A figure as the page refers to it."""

from pydantic import BaseModel


class Picture(BaseModel):
    name: str
    section: str
    caption: str
    drawn: bool = True
    """If not, the caption says why."""

    @property
    def files(self) -> list[str]:
        return [f"figures/{self.name}.{suffix}" for suffix in ("pdf", "png")] if self.drawn else []
