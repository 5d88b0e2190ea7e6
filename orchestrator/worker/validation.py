"""Scoring the validation people between epochs."""

from fairtrain.data.faceset import FaceSet
from fairtrain.errors import DivergedError, InputError
from fairtrain.evaluation.protocols import evaluate
from fairtrain.training.trainer import Trainer
from orchestrator.plan.monitors import Monitor
from orchestrator.worker.peers import from_leader


def validate(trainer: Trainer, monitor: Monitor, faces: FaceSet) -> None:
    """Add the scores to the history of the epoch that has just ended, if they are due."""
    if trainer.epoch % monitor.every and trainer.epoch < trainer.epochs:
        return
    evaluations = [each.evaluation for each in monitor.scorings]
    try:
        results = evaluate(trainer.latest_network, faces, evaluations, trainer.device, faces)
    except DivergedError:  # watching must not end a run that might recover
        return
    scores = from_leader(
        {
            f"{score.metric}{scoring.suffix}/{score.group}": float(score.value)
            for scoring, result in zip(monitor.scorings, results, strict=True)
            for score in result.scores
            if score.value is not None
        }
    )
    entry = trainer.history[-1]
    entry["validation"] = {"stamp": monitor.stamp, "scores": scores}
    if monitor.best:
        if (merit := scores.get("/".join(monitor.best))) is not None:
            trainer.rate_epoch(monitor.sign * merit)
        elif trainer.epoch == trainer.epochs and not trainer.has_best:
            raise InputError(
                f"No best epoch can be chosen: {' '.join(monitor.best)} had no value after any epoch."
            )
        entry["reported_epoch"] = trainer.reported_epoch
