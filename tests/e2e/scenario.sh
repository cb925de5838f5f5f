# shellcheck shell=bash
# Runs one test of scenarios/ on a new node. `run` starts this as the first process of the node's namespaces.
source tests/e2e/common.sh
source tests/e2e/node.sh

start_cluster
trap save_cluster_state EXIT
start_dns
start_provisioner
open_loopback_to_pods
HELMFENCE_TEST_BUILDS=$work HELMFENCE_TEST_WAIT_SECONDS=300 PATH=$work/new:$PATH "$work/scenarios" --exact "$1" --nocapture
