#!/bin/bash
# One independent fit for each rank of the factorization.    sbatch rank_array.sbatch X.npy results
# Compare them afterwards:    grep '"h_mean"' results/rank-*/summary.json
#SBATCH --job-name=ivmf-ranks
#SBATCH --array=2,5,10,20,50
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=01:00:00
set -euo pipefail

input=${1:?usage: sbatch rank_array.sbatch INPUT RESULTS [OPTIONS]}
results=${2:?name a folder for the results}
shift 2

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ivmf decompose "$input" --rank "$SLURM_ARRAY_TASK_ID" -o "$results/rank-$SLURM_ARRAY_TASK_ID" "$@"
