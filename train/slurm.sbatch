#!/usr/bin/env bash
# One or several nodes under Slurm. It has never run on a cluster. With jitmem's environment active:
#   jitmem fetch train/alfworld.yaml train/node.yaml
#   sbatch --nodes=2 train/slurm.sbatch train/alfworld.yaml train/node.yaml out=runs/curator
# With another --time, also pass a train.max_hours that is half an hour shorter.
#SBATCH --job-name=jitmem
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1}

srun --kill-on-bad-exit=1 --cpu-bind=none jitmem launch train.max_hours=3.5 launch.requeue=true "$@"
