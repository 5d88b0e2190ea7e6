#!/bin/bash
# Usage: sbatch slurm.sbatch STUDY.yaml --results /shared/results [other options of `run`]
# Activate an environment that all nodes share before submitting. --mem=0 asks for all of each node's memory.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=0
#SBATCH --time=48:00:00
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address="${nodes[0]}:$((20000 + SLURM_JOB_ID % 10000))"
# Without a token, anyone who can reach the nodes could run code as you.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(16))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

start() {
    # Some versions of srun do not inherit --cpus-per-task, and would confine Ray to one core.
    srun --overlap --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}
start "${nodes[0]}" --head --port="${address#*:}"
for node in "${nodes[@]:1}"; do
    start "$node" --address="$address"
done

timeout 300 python - "$address" "${#nodes[@]}" <<'WAIT'
import sys, time, ray

time.sleep(10)
ray.init(sys.argv[1])
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(2)
WAIT

python -m orchestrator run "$@" --address "$address"
