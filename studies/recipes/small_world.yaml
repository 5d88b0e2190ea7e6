# Groups with the shares of the world's population stand in for BUPT-Globalface.
extends: small_balanced.yaml
base:
  data: {population: world}
