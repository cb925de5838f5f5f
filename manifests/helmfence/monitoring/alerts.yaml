# A Prometheus rule file. docs/monitoring.md says what to do about each alert.
groups:
  - name: helmfence
    rules:
      # The API server's counters are born above zero, which increase() alone would miss.
      - alert: HelmfenceFailingOpen
        expr: |
          count by (name) (
            increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]helmfence[.]dev"}[15m]) > 0
            or (apiserver_admission_webhook_fail_open_count{name=~".+[.]helmfence[.]dev"} > 0
              unless apiserver_admission_webhook_fail_open_count offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: Writes to HelmReleases passed unguarded.
          description: The API server could not call {{ $labels.name }}. Run `helmfence doctor`.
      - alert: HelmfenceFailingClosed
        expr: |
          count by (name) (
            increase(apiserver_admission_webhook_rejection_count{name="strict.helmfence.dev", error_type="calling_webhook_error"}[15m]) > 0
            or (apiserver_admission_webhook_rejection_count{name="strict.helmfence.dev", error_type="calling_webhook_error"} > 0
              unless apiserver_admission_webhook_rejection_count offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: A write to a HelmRelease failed because helmfence did not answer.
          description: The API server could not call {{ $labels.name }}. Run `helmfence doctor`.
      # An unready pod is still scraped, so only kube-state-metrics can tell of it.
      - alert: HelmfenceNoReadyReplica
        expr: |
          count(
            absent(helmfence_build_info)
            or kube_deployment_status_replicas_available{deployment="helmfence"} == 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: helmfence has no ready replica.
          description: Most writes to HelmReleases pass unguarded. Run `helmfence doctor`.
      - alert: HelmfenceStoodDown
        expr: sum(increase(helmfence_rule_verdicts_total{verdict="stood-down"}[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: helmfence stood down, because it finds no helm-controller account.
          description: Unless Flux is being removed, the policy is wrong. Run `helmfence doctor`.
      - alert: HelmfenceReleaseOrphaned
        expr: sum(increase(helmfence_rule_verdicts_total{rule="orphaned"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A HelmRelease went without an uninstall.
          description: Its workloads run on with no owner. Run `helmfence orphans -A`.
      - alert: HelmfenceOverrideUsed
        expr: sum by (rule) (increase(helmfence_rule_verdicts_total{verdict="overridden"}[1h])) > 0
        labels:
          severity: info
        annotations:
          summary: Somebody overrode a rule of helmfence.
          description: A write passed {{ $labels.rule }} by override. `helmfence audit` says whose, and why.
      - alert: HelmfenceCertificateExpiring
        expr: min(helmfence_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: helmfence's certificate expires within a week.
          description: Its renewal is overdue. Run `helmfence doctor`.
      - alert: HelmfenceDeleteHeld
        expr: max(helmfence_oldest_held_delete_age_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A deleted HelmRelease waits for a decision.
          description: It has waited {{ $value | humanizeDuration }}. Run `helmfence status -A`.
      - alert: HelmfenceHoldOverdue
        expr: max(helmfence_overdue_holds) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A named hold is past its end.
          description: Flux does not reconcile a release while it is held. Run `helmfence status -A`.
      - alert: HelmfenceKeeperIdle
        expr: max(helmfence_keeper_leader) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No replica of helmfence holds the keeper's Lease.
          description: Deletes that carry helmfence's own fence do not finish. Run `helmfence doctor`.
      - alert: HelmfenceLookupsFailing
        expr: sum by (lookup) (increase(helmfence_lookup_failures_total[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: helmfence's calls to the API server fail.
          description: The look-up {{ $labels.lookup }} keeps failing. Run `helmfence doctor`.
      - alert: HelmfenceCacheStale
        expr: max(helmfence_cache_stale) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A replica of helmfence has lost track of the cluster.
          description: It refuses deletes of namespaces and CRDs meanwhile. Run `helmfence doctor`.
      - alert: HelmfenceAuditRecordsDropped
        expr: sum(increase(helmfence_audit_records_dropped_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: helmfence dropped audit records.
          description: Its standard output is not read fast enough. Check the node's log pipeline.
      - alert: HelmfenceJournalFailing
        expr: sum(increase(helmfence_journal_failures_total[10m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: helmfence cannot write its journal.
          description: New records wait in memory, and are lost if the pod ends. Run `helmfence audit` and `helmfence doctor`.
      - alert: HelmfenceKustomizationBlocked
        expr: sum by (rule) (increase(helmfence_refused_dry_runs_total{writer="kustomize-controller"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A Kustomization applies nothing, because helmfence refuses one of its objects.
          description: Its dry run was refused by {{ $labels.rule }}. Run `flux get kustomizations -A --status-selector ready=false`.
      # Between two tries of its prune, a Kustomization shows no failure.
      - alert: HelmfencePruneRefused
        expr: max(max_over_time(helmfence_refused_prunes[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A protected object has left Git, and helmfence has kept it.
          description: Flux no longer manages it. Run `helmfence status -A`.
      - alert: HelmfenceVolumeKept
        expr: max(helmfence_kept_old_volumes) > 0
        labels:
          severity: warning
        annotations:
          summary: An application has lost a volume.
          description: helmfence keeps the data for now. Run `helmfence status -A`.
      - alert: HelmfenceVolumeExpiring
        expr: max(helmfence_expiring_old_volumes) > 0
        labels:
          severity: critical
        annotations:
          summary: A lost volume will be erased within a day.
          description: Restore it, keep it or dismiss the loss. Run `helmfence status -A`.
      - alert: HelmfenceSecretsNotKept
        expr: sum(increase(helmfence_secrets_dropped_total[15m])) > 0 or sum(increase(helmfence_secret_failures_total[15m])) > 10
        labels:
          severity: warning
        annotations:
          summary: Deleted Secrets are not being kept.
          description: A restore could not put them back. Read the log, and run `helmfence doctor`.
      - alert: HelmfenceVolumesWaiting
        expr: max(helmfence_waiting_volumes) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The volume of a deleted claim is neither kept nor released.
          description: Its data is safe while it waits. Run `helmfence doctor`.
