# For `promtool test rules`. Each incident lists every alert that fires, so a stray one fails too.
rule_files: [../../manifests/helmfence/monitoring/alerts.yaml]
tests:
  - name: A busy, healthy cluster
    interval: 1m
    input_series:
      - &up {series: 'helmfence_build_info{pod="a"}', values: 1x120}
      - {series: 'helmfence_rule_verdicts_total{rule="fence-removed", verdict="denied"}', values: 0+1x120}
      - {series: 'helmfence_rule_verdicts_total{rule="orphaned", verdict="warned"}', values: 3x120}
      - {series: 'apiserver_admission_webhook_rejection_count{name="strict.helmfence.dev", error_type="no_error"}', values: 0+1x120}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="policy.example"}', values: 0+1x120}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="lenient.helmfence.dev"}', values: 4x120}
      - {series: 'helmfence_keeper_leader{pod="a"}', values: 1x120}
      - {series: 'helmfence_keeper_leader{pod="b"}', values: 0x120}
      - {series: 'helmfence_certificate_expiry_timestamp_seconds', values: 2592000x120}
      - {series: 'kube_deployment_status_replicas_available{deployment="helmfence"}', values: 1x120}
      - {series: 'helmfence_overdue_holds', values: 0x120}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
  - name: The first failed call since the API server started
    interval: 1m
    input_series:
      - *up
      - {series: 'apiserver_admission_webhook_fail_open_count{name="lenient.helmfence.dev"}', values: _x30 1x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 32m, exp_samples: [{labels: '{alertname="HelmfenceFailingOpen"}', value: 1}]}
      - {expr: *firing, eval_time: 50m}
  - name: A later one
    interval: 1m
    input_series:
      - *up
      - {series: 'apiserver_admission_webhook_fail_open_count{name="mutating.helmfence.dev"}', values: 4x30 5x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m}
      - {expr: *firing, eval_time: 32m, exp_samples: [{labels: '{alertname="HelmfenceFailingOpen"}', value: 1}]}
  - name: The strict entry cannot be called
    interval: 1m
    input_series:
      - *up
      - {series: 'apiserver_admission_webhook_rejection_count{name="strict.helmfence.dev", error_type="calling_webhook_error"}', values: _x30 1x30 2x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 32m, exp_samples: [{labels: '{alertname="HelmfenceFailingClosed"}', value: 1}]}
      - {expr: *firing, eval_time: 55m}
      - {expr: *firing, eval_time: 65m, exp_samples: [{labels: '{alertname="HelmfenceFailingClosed"}', value: 1}]}
  - name: Every pod is gone
    interval: 1m
    input_series:
      - {series: 'helmfence_build_info{pod="a"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 13m}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HelmfenceNoReadyReplica"}', value: 1}]}
  - name: The pods run, but none is ready
    interval: 1m
    input_series:
      - *up
      - {series: 'kube_deployment_status_replicas_available{deployment="helmfence"}', values: 2x10 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HelmfenceNoReadyReplica"}', value: 1}]}
  - name: The policy names the wrong account
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_rule_verdicts_total{rule="fence-removed", verdict="stood-down"}', values: 0x10 1x110}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HelmfenceStoodDown"}', value: 1}]}
      - {expr: *firing, eval_time: 80m}
  - name: An exempt writer orphans a release
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_rule_verdicts_total{rule="orphaned", verdict="exempted"}', values: 0x10 1x110}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HelmfenceReleaseOrphaned"}', value: 1}]}
  - name: Somebody overrides
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_rule_verdicts_total{rule="hold-lifted", verdict="overridden"}', values: 0x10 1x110}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HelmfenceOverrideUsed"}', value: 1}]}
  - name: One replica keeps a certificate with six days left
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_certificate_expiry_timestamp_seconds{pod="a"}', values: 518400x120}
      - {series: 'helmfence_certificate_expiry_timestamp_seconds{pod="b"}', values: 2592000x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HelmfenceCertificateExpiring"}', value: 1}]}
  - name: Nobody decides on a delete
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_oldest_held_delete_age_seconds', values: 0+60x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 55m}
      - {expr: *firing, eval_time: 70m, exp_samples: [{labels: '{alertname="HelmfenceDeleteHeld"}', value: 1}]}
  - name: A hold is forgotten
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_overdue_holds', values: 1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HelmfenceHoldOverdue"}', value: 1}]}
  - name: Nobody takes the Lease
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_keeper_leader', values: 0x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="HelmfenceKeeperIdle"}', value: 1}]}
  - name: A look-up fails once, and later all the time
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_lookup_failures_total{lookup="flux"}', values: 0x5 1x40 2+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 24m}
      - {expr: *firing, eval_time: 70m, exp_samples: [{labels: '{alertname="HelmfenceLookupsFailing"}', value: 1}]}
  - name: Nobody reads the audit log
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_audit_records_dropped_total', values: 0x10 7x110}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HelmfenceAuditRecordsDropped"}', value: 1}]}
  - name: The journal fails once, and later for good
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_journal_failures_total', values: 0x5 1x25 2+1x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 40m}
      - {expr: *firing, eval_time: 70m, exp_samples: [{labels: '{alertname="HelmfenceJournalFailing"}', value: 1}]}
  - name: A person's dry run is refused, and later a Kustomization's
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_refused_dry_runs_total{rule="target-changed",writer="other"}', values: 0x5 1x115}
      - {series: 'helmfence_refused_dry_runs_total{rule="target-changed",writer="kustomize-controller"}', values: 0x20 1x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="HelmfenceKustomizationBlocked"}', value: 1}]}
  - name: A refused prune, which shows at every other scrape, and is then reverted
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_refused_prunes', values: 0x9 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - {expr: *firing, eval_time: 24m, exp_samples: [{labels: '{alertname="HelmfencePruneRefused"}', value: 1}]}
      - {expr: *firing, eval_time: 40m}
  - name: A replica's cache is stale for a moment, and then for long
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_cache_stale{pod="a"}', values: 1 0x8 1x19 0x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HelmfenceCacheStale"}', value: 1}]}
      - {expr: *firing, eval_time: 40m}
  - name: One Secret finds no room, and later the API server refuses many copies
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_secrets_dropped_total{reason="no-room"}', values: 0x9 1x110}
      - {series: 'helmfence_secret_failures_total', values: 0x29 2x29 40x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HelmfenceSecretsNotKept"}', value: 1}]}
      - {expr: *firing, eval_time: 35m}
      - {expr: *firing, eval_time: 65m, exp_samples: [{labels: '{alertname="HelmfenceSecretsNotKept"}', value: 1}]}
      - {expr: *firing, eval_time: 90m}
  - name: An old volume waits, is kept, nears its end, and is restored
    interval: 1m
    input_series:
      - *up
      - {series: 'helmfence_waiting_volumes', values: 1x14 0x105}
      - {series: 'helmfence_kept_old_volumes', values: 0x14 1x45 0x60}
      - {series: 'helmfence_expiring_old_volumes', values: 0x39 1x20 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HelmfenceVolumesWaiting"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HelmfenceVolumeKept"}', value: 1}]}
      - expr: *firing
        eval_time: 50m
        exp_samples: [{labels: '{alertname="HelmfenceVolumeKept"}', value: 1}, {labels: '{alertname="HelmfenceVolumeExpiring"}', value: 1}]
      - {expr: *firing, eval_time: 70m}
