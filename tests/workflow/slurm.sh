#!/usr/bin/env bash
# Usage: unshare --mount --net slurm.sh FOLDER COMMAND...
# Runs a command beside a one-node Slurm. The namespaces keep it from any real cluster's
# configuration and ports; it must be at the default place, as SLURM_CONF does not reach srun.
set -euo pipefail
folder=$1
shift
if [ "$(readlink /proc/self/ns/mnt)" = "$(readlink /proc/$PPID/ns/mnt)" ]; then
  echo "Run this under unshare --mount --net." >&2
  exit 1
fi
host=$(hostname --short)
mkdir -p "$folder"/{etc,state,spool}
cat >"$folder/etc/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$folder/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
mount --bind "$folder/etc" /etc/slurm
unset SLURM_CONF
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Name look-ups fail without a second address.

daemons=()
start() {
  "$@" >"$folder/$1.log" 2>&1 &
  daemons+=($!)
}
trap 'scancel --partition main || true; kill "${daemons[@]}"; wait' EXIT
wait_for() {
  for _ in $(seq 100); do
    if eval "$1"; then return; fi
    sleep 0.3
  done
  tail "$folder"/*.log >&2
  exit 1
}
(umask 077 && head -c 1024 /dev/urandom >"$folder/munge.key")
start munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.sock" \
  --pid-file "$folder/munged.pid" --seed-file "$folder/munge.seed"
wait_for '[ -S "$folder/munge.sock" ]'
start slurmctld -D -c
start slurmd -D
wait_for '[ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ]'
timeout --kill-after 30 1200 "$@"
