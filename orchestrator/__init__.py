"""Fair face recognition studies, from one YAML file to ablation tables."""
