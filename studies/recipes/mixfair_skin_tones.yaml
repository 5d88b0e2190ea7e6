# MixFairFace's recipe for its Table 4. data.source is MS1M, and data.test.source is a manifest of IJB-C
# images with the columns path, identity and skin_tone.
extends: mixfair.yaml
base:
  data:
    test: {group: skin_tone, equal_groups: true}
