"""The examples for SLURM and KubeRay. SLURM's commands and Python are stood in for, so nothing starts."""

import os
import subprocess

import yaml

from tests.studying import ROOT

EXAMPLES = ROOT / "docs/cluster"


def test_the_slurm_script_gives_ray_its_cores_and_a_token_on_every_node(tmp_path):
    commands = {
        "scontrol": "printf 'one\\ntwo\\n'",
        "srun": 'echo "$RAY_AUTH_MODE $RAY_AUTH_TOKEN $*"',
        "python": 'if [ "$1" = -c ]; then echo secret; else echo "python $*"; fi',
    }
    for name, body in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_NODELIST": "one,two", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "32"}
    lines = subprocess.check_output(
        ["bash", EXAMPLES / "slurm.sbatch", "study.yaml"],
        env=job | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
    ).splitlines()
    nodes = [line for line in lines if "ray start" in line]
    assert len(nodes) == 2
    assert all(line.startswith("token secret") and "--cpus-per-task=32 ray" in line for line in nodes)
    assert "python -m orchestrator run study.yaml --address one:20007" in lines
    assert "#SBATCH --mem=" in (EXAMPLES / "slurm.sbatch").read_text()


def test_the_kuberay_job_asks_for_a_token():
    job = yaml.safe_load((EXAMPLES / "rayjob.yaml").read_text())
    assert job["spec"]["rayClusterSpec"]["authOptions"] == {"mode": "token"}
