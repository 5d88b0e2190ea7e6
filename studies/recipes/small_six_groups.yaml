# Six groups stand in for the skin tones of IJB-C.
extends: small_balanced.yaml
base:
  data: {population: six_groups}
