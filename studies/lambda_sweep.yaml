name: lambda_sweep
description: How the weight λ of INV-REG's penalty changes accuracy and the gap between groups.
extends: recipes/small.yaml

variants:
  ArcFace:
    method: {name: baseline}
  INV-REG:
    method: {name: invreg}
    grid:
      method.weight: [0.01, 0.05, 0.1, 0.2]

seeds: [0, 1, 2]

figures:
  - {kind: sweep, x: method.weight}
