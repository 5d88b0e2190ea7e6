"""The learning rate at each step, from PyTorch's schedulers."""

import warnings

from torch.optim import Optimizer, lr_scheduler

from fairtrain.training.settings import TrainSettings

NEARLY_ZERO = 1e-12  # LinearLR cannot start from 0


class Schedule:
    """Sets an optimiser's rates. It has no state to save: a resumed run steps the schedulers to its place."""

    def __init__(self, optimiser: Optimizer, settings: TrainSettings, steps_per_epoch: int) -> None:
        self._optimiser, self._settings, self._steps_per_epoch = optimiser, settings, steps_per_epoch
        self._peaks = [group["lr"] for group in optimiser.param_groups]
        self._step = 0
        self._restart()

    def move_to(self, step: int) -> None:
        """Set the rates for the update that follows `step` others."""
        if step < self._step:
            self._restart()
        # The schedulers warn if no update came before their first step, as when a run resumes.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            for _ in range(self._step, step):
                self._scheduler.step()
        self._step = step

    def _restart(self) -> None:
        for group, peak in zip(self._optimiser.param_groups, self._peaks, strict=True):
            group["lr"] = group["initial_lr"] = peak
        self._scheduler, self._step = self._build(), 0

    def _build(self) -> lr_scheduler.LRScheduler:
        optimiser, settings = self._optimiser, self._settings
        total = settings.epochs * self._steps_per_epoch
        warmup = min(round(settings.warmup_epochs * self._steps_per_epoch), total - 1)
        main: lr_scheduler.LRScheduler
        if settings.schedule == "step":
            drops = [round(drop * total) for drop in settings.lr_drops]
            main = lr_scheduler.MultiStepLR(optimiser, drops, settings.lr_factor)
        elif settings.schedule == "linear":
            main = lr_scheduler.LinearLR(optimiser, 1, 0, total - warmup)
        else:
            main = lr_scheduler.CosineAnnealingLR(optimiser, total - warmup)
        if warmup <= 0:
            return main
        rising = lr_scheduler.LinearLR(optimiser, NEARLY_ZERO, 1, warmup)
        if settings.schedule == "step":  # the drops count from the first step, not from the warm-up's end
            return lr_scheduler.ChainedScheduler([rising, main])
        return lr_scheduler.SequentialLR(optimiser, [rising, main], [warmup])
