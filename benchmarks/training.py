"""The classification head, the partition step and the whole training step, each beside plain PyTorch."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

import fairtrain.models  # noqa: F401
from benchmarks import plain
from benchmarks.timing import arguments, best_seconds, compare
from fairtrain.data.faceset import FaceSet
from fairtrain.data.images import Images
from fairtrain.losses import LOSSES
from fairtrain.methods import METHODS, Run
from fairtrain.methods.base import Batch
from fairtrain.methods.invreg import invariance_penalty
from fairtrain.methods.invreg.objective import PartitionBatch, Positives
from fairtrain.registry import MODELS
from fairtrain.training.settings import Setup, TrainSettings
from fairtrain.training.trainer import Trainer


def same_gradients(
    ours: Callable[[], Tensor], baseline: Callable[[], Tensor], *inputs: Tensor
) -> list[Callable]:
    """Check that two losses and their gradients agree. Returns a forward and backward pass of each."""

    def both_passes(loss: Callable[[], Tensor]) -> list[Tensor]:
        value = loss()
        return [value.detach(), *torch.autograd.grad(value, inputs)]

    for got, want in zip(both_passes(ours), both_passes(baseline), strict=True):
        assert (got - want).abs().max() <= 1e-3 * want.abs().max(), "the two give different answers"
    return [partial(both_passes, ours), partial(both_passes, baseline)]


def peak_megabytes(work: Callable[[], object], device: str) -> float:
    """The most tensor memory that the work holds at once, beyond its inputs."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]")) / 1e6


def head(identities: int, device: str) -> None:
    from pytorch_metric_learning.losses import ArcFaceLoss

    cifp, arcface = (
        LOSSES[name](LOSSES.settings(name, scale=64), 512, identities).to(device)
        for name in ("cifp_arcface", "arcface")
    )
    prototypes = arcface.prototypes = cifp.prototypes
    labels = torch.randint(identities, (128,), device=device)
    partitions = torch.randint(2, (3, identities), device=device)
    # Part-way through training: most images are nearest their own prototype, and some are not.
    nearness = 0.7 * torch.rand(128, 1, device=device)
    embeddings = nearness * normalize(prototypes.detach()[labels]) + normalize(torch.randn(128, 512)).to(
        device
    )
    embeddings.requires_grad_()

    def ours() -> Tensor:
        losses = cifp(embeddings, labels)
        return losses.values.mean() + 0.05 * invariance_penalty(losses, partitions[:, labels], 2, "irmv1")

    def autograd() -> Tensor:
        logits = plain.cifp_logits(embeddings, prototypes, labels, 64, 0.4)
        return cross_entropy(logits, labels) + 0.05 * plain.irmv1_penalty(logits, labels, partitions, 2)

    @torch.no_grad()
    def products() -> object:
        logits = embeddings @ prototypes.T
        return logits @ prototypes, logits.T @ embeddings

    work = f"Head, CIFP + IRMv1, 128 x {identities:,}"
    passes = same_gradients(ours, autograd, embeddings, prototypes)
    fast, slow, bare = best_seconds(*passes, products, device=device)
    compare(work, fast, "plain autograd", slow)
    compare(work, fast, "its three bare products", bare)
    compare(
        work, peak_megabytes(passes[0], device), "plain autograd", peak_megabytes(passes[1], device), "MB"
    )

    library = ArcFaceLoss(identities, 512, margin=np.degrees(0.4), scale=64).to(device)
    library.W.data = prototypes.detach().T.contiguous()
    passes = same_gradients(
        lambda: arcface(embeddings, labels).values.mean(), lambda: library(embeddings, labels), embeddings
    )
    fast, slow = best_seconds(
        lambda: torch.autograd.grad(arcface(embeddings, labels).values.mean(), (embeddings, prototypes)),
        lambda: torch.autograd.grad(library(embeddings, labels), (embeddings, library.W)),
        device=device,
    )
    compare(f"Head, ArcFace, 128 x {identities:,}", fast, "pytorch-metric-learning", slow)


def partition_step(size: int, identities: int, device: str) -> None:
    labels = np.random.default_rng(0).integers(identities, size=size // 2).repeat(2)
    units, on_device = normalize(torch.randn(size, 128, device=device)), torch.from_numpy(labels).to(device)
    logits = torch.randn(identities, 2, device=device, requires_grad=True)
    passes = same_gradients(
        lambda: (
            PartitionBatch(units, Positives(labels, units.device), "variance").terms(logits).objective(0.2)
        ),
        lambda: plain.partition_objective(units, on_device, logits, 0.2),
        logits,
    )
    fast, slow = best_seconds(*passes, repeats=10, device=device)
    compare(f"Partition step, batch {size:,}", fast, "the formula written out", slow)


def trainer_in_second_epoch(setup: Setup, identities: int, device: str) -> Trainer:
    """A trainer that is handed its batches, at a step where it does not measure |ε|, as at nearly all."""
    labels = np.arange(10_000 * setup.train.batch_size) % identities
    trainer = Trainer(setup, FaceSet(Images(), labels, range(identities), "no images"), 0, device)
    trainer.epoch = trainer.step = 1
    trainer.method.begin_epoch(Run(setup, trainer.faces, trainer.model, 0, 1, trainer.device))
    return trainer


def whole_step(model: str, identities: int, batch: int, precision: str, device: str, repeats: int) -> float:
    """Print the step's ratios at one precision, and return our INV-REG step's seconds."""
    train = TrainSettings(epochs=2, batch_size=batch, precision=precision)
    methods = METHODS.settings("baseline"), METHODS.settings("invreg", source="random")
    parts = (
        MODELS.settings(model, dropout=0),
        LOSSES.settings("arcface", scale=64),
    )  # masks depend on the memory layout
    baseline, invreg = (trainer_in_second_epoch(Setup(*parts, m, train), identities, device) for m in methods)
    images = torch.rand(batch, 3, *[baseline.model.input_size] * 2, device=device) * 2 - 1
    labels = torch.randint(identities, (batch,), device=device)
    steps = []
    for trainer, partitions in (baseline, None), (invreg, invreg.method.partitions):
        loop = plain.Loop(
            copy.deepcopy(trainer.model), trainer.loss.prototypes, getattr(torch, precision), partitions
        )
        ours = partial(
            trainer.train_step, Batch.of(images.contiguous(memory_format=torch.channels_last), labels)
        )
        theirs = partial(loop.step, images, labels, invreg.method.weight)
        tolerance = 1e-3 if precision == "float32" else 5e-2
        assert abs(float(ours()) / theirs() - 1) < tolerance, "the two give different answers"
        steps += [ours, theirs]
    if device != "cpu":  # the first steps tune cuDNN and the loss scale
        best_seconds(*steps, repeats=10, device=device)
    our_baseline, plain_baseline, our_invreg, plain_invreg = best_seconds(
        *steps, repeats=repeats, device=device
    )
    work = f"step, {model}, {batch} x {identities:,}, {precision}"
    compare(f"ArcFace {work}", our_baseline, "an arcface_torch-style loop", plain_baseline)
    compare(f"INV-REG {work}", our_invreg, "that loop with IRMv1", plain_invreg)
    compare(f"INV-REG {work}", our_invreg, "our ArcFace step", our_baseline)
    return our_invreg


def main() -> None:
    options = arguments(__doc__)
    device, on_cpu = options.device, options.device == "cpu"
    torch.manual_seed(0)
    identities = 2_000 if options.quick else 85_742
    head(identities, device)
    partition_step(256 if options.quick else 2_048, identities, device)
    whole_step("small", 600, 128, "float32", device, repeats=50)
    model, batch = ("small", 16) if options.quick else ("iresnet50", 16 if on_cpu else 128)
    half = "bfloat16" if on_cpu else "float16"
    full, reduced = (
        whole_step(model, identities, batch, p, device, 2 if on_cpu else 20) for p in ("float32", half)
    )
    compare(f"Precision alone: our INV-REG step, {model}, {half}", reduced, "float32", full)


if __name__ == "__main__":
    main()
