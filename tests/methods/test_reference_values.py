from torch import nn
from torch.nn.functional import normalize

from fairtrain.methods import METHODS, InvReg, MixFair, Step
from fairtrain.methods.base import Batch
from fairtrain.methods.bias import bias_difference
from fairtrain.methods.invreg.learning import fit_partition
from fairtrain.methods.invreg.objective import PartitionBatch, Positives, contrastive_loss
from fairtrain.methods.mixup import mixed_loss
from fairtrain.methods.suppression import confusion, suppression_loss
from tests.losses.files import cases


class Projector(nn.Module):
    """A model that is given features in place of images."""

    def __init__(self, project):
        super().__init__()
        self.project = project


def step_on(features, labels, loss, project):
    return Step(Projector(project), loss, nn.Identity(), Batch.of(features, labels), None, 0, (0, 0, 0))


@cases("invreg_")
def test_feature_learning(case):
    loss, x = case.loss(case.scalar("base")), case.tensor("x")
    method = InvReg(METHODS.settings("invreg", penalty=case.scalar("kind")), *loss.prototypes.T.shape)
    method.partitions, method.weight = case.tensor("partitions"), case.scalar("lam")
    method.subsets = case.file["num_subsets"].tolist()
    step = step_on(x, case.tensor("y"), loss, nn.Identity())
    value = method.objective(step)
    value.backward()
    case.expect(loss=value, loss_cls=step.classify().values.mean(), penalty=step.logged["penalty"])
    case.expect(grad_x=x.grad, grad_W=loss.prototypes.grad)


@cases("supcon")
def test_contrastive_loss(case):
    u = case.tensor("u")
    value = contrastive_loss(u, Positives(case.file["y"], u.device), case.scalar("T"))
    value.backward()
    case.expect(1e-5, loss=value, grad_u=u.grad)


@cases("partition_")
def test_partition_learning(case):
    units, logits, weight = normalize(case.tensor("u").detach()), case.tensor("P"), case.scalar("lam_p")
    positives = Positives(case.file["y"], units.device)
    batch = PartitionBatch(units, positives, case.scalar("kind"), case.scalar("T"), case.scalar("T_irm"))
    terms = batch.terms(logits)
    terms.objective(weight).backward()
    case.expect(**terms._asdict(), objective=terms.objective(weight), grad_P=logits.grad)
    final, _ = fit_partition(logits.detach(), lambda: [batch], weight)
    case.expect(P_final=final)
    assert final.argmax(1).tolist() == case.file["hard"].tolist()


@cases("mixfair")
def test_mixfair(case):
    size, width = case.file["fc_weight"].shape
    layers = {"bn1": nn.BatchNorm1d(width), "fc": nn.Linear(width, size), "bn2": nn.BatchNorm1d(size)}
    for name, layer in layers.items():
        layer.to(case.dtype)
        layer.weight.data, layer.bias.data = (case.tensor(f"{name}_{key}").data for key in ("weight", "bias"))
    project, projected = nn.Sequential(*layers.values()), []
    project.register_forward_hook(lambda _module, _inputs, output: projected.append(output))
    loss, k, partners = case.loss("cosface"), case.tensor("k"), case.tensor("partner")
    step = step_on(k, case.tensor("y"), loss, project)
    step.partners = lambda _purpose: partners
    method = MixFair(METHODS.settings("mixfair", fp_margin=bool(case.scalar("fp_margin"))), size, 0)

    value = method.objective(step)
    value.backward()
    own, mixed = projected
    case.expect(loss=value, f=own, f_mix=mixed, eps=bias_difference(step, partners))
    case.expect(grad_k=k.grad, grad_W=loss.prototypes.grad, grad_fc_weight=layers["fc"].weight.grad)
    targets = loss.settings.scale * method.targets(step, partners)[1]
    case.expect(logits=loss.logits(own, step.labels).scatter(1, step.labels[:, None], targets[:, None]))


@cases("mixup_loss")
def test_mixup_loss(case):
    loss, x = case.loss("cosface"), case.tensor("x")
    value = mixed_loss(loss, x, case.tensor("y"), case.tensor("partner"), case.scalar("mu"))
    value.backward()
    case.expect(loss=value, grad_x=x.grad, grad_W=loss.prototypes.grad)


@cases("pass_loss")
def test_pass_loss(case):
    logits, outputs = case.tensor("id_logits"), case.tensor("disc_raw")
    value = suppression_loss(logits, outputs, case.tensor("y"), case.scalar("lam"))
    value.backward()
    case.expect(
        loss=value, confusion=confusion(outputs), grad_id_logits=logits.grad, grad_disc_raw=outputs.grad
    )
