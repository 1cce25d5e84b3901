# promtool test rules tests/config/alerts_test.yml
rule_files: [../../config/alerts.yml]
tests:
  # A healthy filter whose users report only its mistakes fires nothing.
  - interval: 1m
    input_series:
      - {series: 'up{job="smsfilter"}', values: 1+0x60}
      - {series: 'smsfilter_redis_up', values: 1+0x60}
      - {series: 'smsfilter_workers', values: 2+0x60}
      - {series: 'smsfilter_retention_shortened', values: 0+0x60}
      - {series: 'smsfilter_out_of_memory{cause="others"}', values: 0+0x60}
      - {series: 'smsfilter_backlog_age_seconds', values: 1+0x60}
      - {series: 'smsfilter_label_coverage', values: 0.1+0x60}
      - {series: 'smsfilter_precision_high', values: 0.3+0x60}
      - {series: 'smsfilter_recall_high', values: 0.3+0x60}
      - {series: 'smsfilter_window', values: 1000+0x60}
      - {series: 'smsfilter_audit_precision_high', values: 0.99+0x60}
      - {series: 'smsfilter_audit_recall_high', values: 0.95+0x60}
      - {series: 'smsfilter_audit_window', values: 500+0x60}
      - {series: 'smsfilter_group_stalled{group="gateway"}', values: 0+0x60}
      - {series: 'smsfilter_dead_total', values: 7+0x60}
      - {series: 'smsfilter_lost_total', values: 7+0x60}
      - {series: 'smsfilter_drifts_total', values: 7+0x60}
      - {series: 'smsfilter_degraded_total', values: 7+0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - interval: 1m
    input_series:
      - {series: 'smsfilter_precision_high', values: 0.9+0x20}
      - {series: 'smsfilter_label_coverage', values: 1+0x20}
      - {series: 'smsfilter_window', values: 1000+0x20}
    alert_rule_test:
      - alertname: SmsfilterBlocksHam
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Real messages are being blocked. Label them as ham or roll the model back.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_audit_recall_high', values: 0.7+0x40}
      - {series: 'smsfilter_label_coverage', values: 0.1+0x40}
    alert_rule_test:
      - alertname: SmsfilterMissesSpam
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Spam is getting through. Review the unsure messages.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_label_coverage', values: 0.1+0x1600}
      - {series: 'smsfilter_audit_window', values: 10+0x1600}
    alert_rule_test:
      - alertname: SmsfilterQualityUnknown
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: Too few labels and audits to judge the filter. Review some messages.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_drifts_total', values: 0 0 0 1 1 1}
    alert_rule_test:
      - alertname: SmsfilterDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: The error rate has risen.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_suspicious_campaigns', values: 0 1}
    alert_rule_test:
      - alertname: SmsfilterSuspiciousCampaign
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A flood is growing or a trusted template has a new target. Rule on it in review.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_customer_notice{customer="acme",sign="country"}', values: _ 1}
    alert_rule_test:
      - alertname: SmsfilterCustomerNeedsAttention
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, customer: acme, sign: country}
            exp_annotations: {summary: Customer acme may have been taken over (country). See smsfilter customers show.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_holding', values: 1+0x40}
    alert_rule_test:
      - alertname: SmsfilterHolding
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The traffic is unfamiliar so little is blocked. Label some of it.}
  - interval: 1m
    input_series:
      - {series: 'up{job="smsfilter"}', values: 1 1 0 0 0 0}
      - {series: 'smsfilter_redis_up', values: 1+0x5}
    alert_rule_test:
      - alertname: SmsfilterServeGone
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: smsfilter}
            exp_annotations: {summary: A serve or smpp process does not answer. If none does no other alert can fire.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_redis_up', values: 1 1 stale}
    alert_rule_test:
      - alertname: SmsfilterServeGone
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A serve or smpp process does not answer. If none does no other alert can fire.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_redis_up', values: 0+0x5}
    alert_rule_test:
      - alertname: SmsfilterRedisDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Redis does not answer. Every verdict is degraded.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_workers', values: 0+0x5}
    alert_rule_test:
      - alertname: SmsfilterNoWorkers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker is running. Messages wait in the stream.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_backlog_age_seconds', values: 0+60x5}
    alert_rule_test:
      - alertname: SmsfilterBacklogOld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Messages wait for over a minute. Add workers.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_group_stalled{group="gateway",stream="verdicts"}', values: 1+0x5}
    alert_rule_test:
      - alertname: SmsfilterGroupStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, group: gateway, stream: verdicts}
            exp_annotations: {summary: Group gateway is not reading verdicts. It will stop all producers.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_degraded_total', values: 0+5x10}
    alert_rule_test:
      - alertname: SmsfilterDegraded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Some messages get no verdict in time.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_time_to_verdict_seconds_bucket{le="0.25"}', values: 0+90x15}
      - {series: 'smsfilter_time_to_verdict_seconds_bucket{le="1.0"}', values: 0+100x15}
      - {series: 'smsfilter_time_to_verdict_seconds_bucket{le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - alertname: SmsfilterSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: One request in a hundred takes over 250 ms.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_dead_total', values: 0 0 0 1 1 1}
    alert_rule_test:
      - alertname: SmsfilterDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Entries were refused. See smsfilter dead list.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_lost_total', values: 0 0 0 1 1 1}
    alert_rule_test:
      - alertname: SmsfilterLostMessages
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Something else is trimming the input stream.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_smpp_turned_away_total{cause="upstream"}', values: 0 0 0 1 1 1}
    alert_rule_test:
      - alertname: SmsfilterProxyTurnsClientsAway
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, cause: upstream}
            exp_annotations: {summary: The SMPP proxy cannot reach its upstream or has too many clients.}
  - interval: 1m
    input_series:
      - {series: 'smsfilter_out_of_memory{cause="others"}', values: 1+0x20}
      - {series: 'smsfilter_retention_shortened', values: 1+0x20}
    alert_rule_test:
      - alertname: SmsfilterRedisFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, cause: others}
            exp_annotations:
              summary: Redis is out of memory (others), so nothing is filtered. See smsfilter health.
      - alertname: SmsfilterRetentionShortened
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: Records are dropped early to fit the memory of Redis. Raise maxmemory to keep more.}
