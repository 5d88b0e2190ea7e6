"""The least that training on Ray can cost: start it, and step an optimiser in one task."""

import ray


def step() -> None:
    import torch

    weights = torch.nn.Parameter(torch.ones(3))
    optimiser = torch.optim.SGD([weights], lr=0.1)
    weights.sum().backward()
    optimiser.step()


if __name__ == "__main__":
    ray.init(address="local")
    ray.get(ray.remote(step).remote())
