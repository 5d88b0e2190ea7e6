"""Running another library's network as far as one of its layers, and from there on."""

from collections.abc import Callable
from contextlib import ExitStack

from torch import Tensor, nn

Forward = Callable[[Tensor], Tensor]


class _Reached(Exception):
    pass


def run_until(forward: Forward, layer: nn.Module, inputs: Tensor) -> Tensor:
    """The layer's output. Nothing after it runs."""

    def stop(_: nn.Module, __: object, output: Tensor) -> None:
        raise _Reached(output)

    with layer.register_forward_hook(stop):
        try:
            forward(inputs)
        except _Reached as reached:
            return reached.args[0]
    raise LookupError(f"{type(layer).__name__} is never called")


def layers_after(forward: Forward, network: nn.Module, layer: nn.Module, inputs: Tensor) -> list[nn.Module]:
    """The outermost modules that are called once the layer has returned, in order."""
    found: list[nn.Module] = []
    open_calls: list[nn.Module] = []
    passed = False

    def enter(module: nn.Module, _: object) -> None:
        if passed:
            found.extend([] if open_calls else [module])
            open_calls.append(module)

    def leave(module: nn.Module, *_: object) -> None:
        nonlocal passed
        passed = passed or module is layer
        del open_calls[-1:]

    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(leave))
        forward(inputs)
    if not passed:
        raise LookupError(f"{type(layer).__name__} is never called")
    return found
