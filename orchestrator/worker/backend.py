"""Ray Train's part in forming a process group. The workers do the rest, in `peers.form_group`."""

from ray.train.backend import Backend, BackendConfig


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL must see its peers' GPUs to copy between them directly


class SharedDevices(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend
