"""INV-REG's settings, and the schedule that follows from them."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fairtrain.registry import ComponentSettings

PAPER_EPOCHS = 21
PAPER_PARTITION_EPOCHS = (1, 11, 17, 20)
LEARNING_KEYS = ("partition_weight", "partition_penalty", "partition_batch_size", "start")


class InvRegSettings(ComponentSettings):
    """Finds partitions of the identities on which the features behave unevenly, and penalises that."""

    name: str = "invreg"
    """The name that the component is registered under."""
    weight: float = Field(0.05, ge=0, le=1e4)
    """λ₀, the weight of the penalty. With 0 the run is the baseline."""
    weight_growth: float = Field(1.09, ge=0.5, le=2)
    """λ is λ₀ times this to the power e − 5, where e is the epoch on a scale of 21. With 1, λ is constant."""
    penalty: Literal["irmv1", "rex"] = "irmv1"
    """How unevenness between subsets is measured when training the features."""
    partitions: int = Field(3, ge=1, le=20)
    """How many partitions are made: at epochs 1, 11, 17 and 20 of 21, or evenly from 1 to 20 if more."""
    subsets: int = Field(2, ge=1, le=64)
    """K, the number of subsets in a partition. 1 is a control that penalises the whole batch."""
    keep: Literal["all", "latest"] = "all"
    """Whether a new partition joins the earlier ones or replaces them."""
    source: Literal["learned", "random", "attributes"] = "learned"
    """Where partitions come from: learning, equal random subsets (a control), or ground-truth labels."""
    attributes: tuple[str, ...] = ()
    """With `source: attributes`, the attributes that each give a partition. Empty means the data's group."""
    partition_weight: float = Field(0.2, ge=0, le=1e4)
    """λ_p, the weight of unevenness when learning a partition."""
    partition_penalty: Literal["variance", "irmv1"] = "variance"
    """How unevenness is measured when learning a partition."""
    partition_batch_size: int = Field(256, ge=4, le=16_384)
    """Images in a step of partition learning. The paper uses 2,048."""
    start: Literal["random", "principal"] = "random"
    """A partition starts at random, as published, or along the identities' leading principal directions."""

    @model_validator(mode="after")
    def _attributes_are_distinct(self) -> Self:
        if len(set(self.attributes)) < len(self.attributes):
            raise ValueError("attributes names one attribute twice")
        return self

    def idle(self) -> dict[str, str]:
        if self.source == "attributes":
            return dict.fromkeys(("partitions", "subsets", "keep", *LEARNING_KEYS), "source is attributes")
        idle = {"attributes": f"source is {self.source}"}
        if self.subsets == 1:
            return idle | dict.fromkeys(("partitions", "keep", "source", *LEARNING_KEYS), "subsets is 1")
        if self.source == "random":
            idle |= dict.fromkeys(LEARNING_KEYS, "source is random")
        if self.partitions == 1:
            idle["keep"] = "partitions is 1"
        return idle

    @property
    def fixed(self) -> bool:
        """Whether the partitions are known beforehand, and so are all made at once."""
        return self.source == "attributes" or self.subsets == 1

    @property
    def acts(self) -> bool:
        """Whether the penalty can differ from 0. A single subset has no variance."""
        single = self.subsets == 1 and self.source != "attributes"
        return self.weight > 0 and not (single and self.penalty == "rex")

    def weight_at(self, epoch: int, epochs: int) -> float:
        """λ in an epoch of a schedule that is `epochs` long."""
        return self.weight * self.weight_growth ** (PAPER_EPOCHS * epoch // epochs - 5)

    def partition_epochs(self, epochs: int) -> list[int]:
        """For each partition, the epoch at whose start it is made."""
        count = self.partitions
        if self.fixed:
            due = [1] * (len(self.attributes) or 1 if self.source == "attributes" else 1)
        elif count <= len(PAPER_PARTITION_EPOCHS):
            due = list(PAPER_PARTITION_EPOCHS[:count])
        else:
            due = [1 + 19 * index // (count - 1) for index in range(count)]
        return [max(1, epoch * epochs // PAPER_EPOCHS) for epoch in due]

    def active(self, epoch: int, epochs: int) -> list[int]:
        """The numbers of the partitions that are penalised in an epoch."""
        made = [index for index, due in enumerate(self.partition_epochs(epochs)) if due <= epoch]
        return made[-1:] if self.keep == "latest" and not self.fixed else made

    def influence(self, epoch: int, epochs: int) -> dict[str, Any] | None:
        """Exactly the values that act in an epoch, so that runs are shared until they differ."""
        active = self.active(epoch, epochs)
        if not (self.acts and active):
            return None
        acting = {"name": self.name, "penalty": self.penalty, "weight": self.weight_at(epoch, epochs)}
        if epoch in self.partition_epochs(epochs):
            keys = {"source", "subsets", "attributes", *LEARNING_KEYS} - self.idle().keys()
            acting["making"] = self.model_dump(mode="json", include=keys)
        return acting | {"active": active}
