# INV-REG's recipe with the two further test sets of its Table A3. It trains the same runs.
extends: invreg.yaml
base:
  data:
    sets:
      children:
        source: ???
        far: 1e-4
      masked:
        source: ???        # each image needs the attribute `masked`: yes or no
        far: 1e-4
