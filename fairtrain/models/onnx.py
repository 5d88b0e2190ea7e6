"""An ONNX file as a network that can be scored."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairtrain.errors import InputError
from fairtrain.models.pixels import Pixels

USUAL_SIZE = 112
PRODUCER = "fairtrain"
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def is_onnx(path: Path) -> bool:
    """By its first field, since a link into a model hub's cache leads to a file with no extension."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".onnx" or (not path.suffix and file.read(1) == b"\x08")


def _graph(path: Path) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is not a complete ONNX file.") from error


def side_files(path: Path) -> list[Path]:
    """The files beside a graph that hold its weights."""
    tensors = _graph(path).graph.initializer
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return [path.parent / name for name in sorted(names)]


class OnnxNetwork(nn.Module):
    """Passes on the values that it is given. `pixels` is our guess at those that the graph wants."""

    def __init__(self, path: Path, input_size: int | None) -> None:
        super().__init__()
        self.path, self._sessions = path, dict[str, Any]()
        model, inputs = _graph(path), self._session(torch.device("cpu")).get_inputs()
        shape = (
            [each if isinstance(each, int) and each > 0 else None for each in inputs[0].shape]
            if inputs
            else []
        )
        if len(inputs) != 1 or len(shape) != 4 or inputs[0].type not in _TYPES:
            found = ", ".join(f"{each.name} {each.shape}" for each in inputs)
            raise InputError(
                f"{path} must take one batch of colour images, and it takes: {found or 'nothing'}."
            )
        self._name, self._type, self._batch = inputs[0].name, _TYPES[inputs[0].type], shape[0]
        self._channels_last = shape[3] == 3 and shape[1] != 3
        sides = shape[1:3] if self._channels_last else shape[2:]
        self._height, self._width = (side or input_size or USUAL_SIZE for side in sides)
        self.input_size = max(self._height, self._width)
        if input_size not in (None, self.input_size):
            raise InputError(
                f"{path} takes {self._height}x{self._width} pixels, so its input size is not {input_size}."
            )
        raw = self._type is np.uint8 or _scales_pixels(model)
        self.pixels = Pixels(range=(0.0, 255.0)) if raw else Pixels()
        self.embedding_size = self(torch.zeros(2, 3, self.input_size, self.input_size)).shape[1]

    def forward(self, images_B3SS: Tensor) -> Tensor:
        # The 112x96 crop of some networks is the middle of the usual 112x112 one.
        top, left = (self.input_size - self._height) // 2, (self.input_size - self._width) // 2
        images = images_B3SS[:, :, top : top + self._height, left : left + self._width]
        images = images.permute(0, 2, 3, 1) if self._channels_last else images
        images = images.round() if self._type is np.uint8 else images
        values, count = np.ascontiguousarray(images.cpu().numpy(), self._type), len(images)
        size = self._batch or count
        padded = np.resize(values, (-(-count // size) * size, *values.shape[1:])) if count % size else values
        parts = [self._run(part, images_B3SS.device) for part in np.split(padded, len(padded) // size)]
        return torch.from_numpy(np.concatenate(parts)[:count]).to(images_B3SS.device, torch.float32)

    def _run(self, batch: np.ndarray, device: torch.device) -> np.ndarray:
        session = self._session(device)
        try:
            outputs = session.run(None, {self._name: batch})
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise InputError(f"{self.path} fails on a batch of shape {batch.shape}: {error}") from error
        # AdaFace and MagFace also return each embedding's norm.
        wide = [
            each for each in outputs if np.ndim(each) > 1 and len(each) == len(batch) and each[0].size > 1
        ]
        if len(wide) != 1:
            shapes = ", ".join(str(np.shape(each)) for each in outputs)
            raise InputError(
                f"{self.path} must return one embedding for each image, and it returns: {shapes}."
            )
        return wide[0].reshape(len(batch), -1)

    def _session(self, device: torch.device) -> Any:
        import onnxruntime

        if str(device) not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
            gpu = device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
            providers = [("CUDAExecutionProvider", {"device_id": device.index or 0})] * gpu
            try:
                self._sessions[str(device)] = onnxruntime.InferenceSession(
                    self.path, options, [*providers, "CPUExecutionProvider"]
                )
            except Exception as error:
                raise InputError(f"ONNX Runtime cannot load {self.path}: {error}") from error
        return self._sessions[str(device)]


def _scales_pixels(model: Any) -> bool:
    """InsightFace's rule for the models that it converted from MXNet, which take 0 to 255."""
    names = [node.name for node in model.graph.node[:8]]
    return model.producer_name != PRODUCER and all(
        any(name.startswith(starts) for name in names) for starts in (("Sub", "_minus"), ("Mul", "_mul"))
    )
