# Prometheus alert rules for `smsfilter serve` and `smsfilter smpp`. Adjust the limits to your
# traffic, and name the scrape job `smsfilter`. tests/config/alerts_test.yml tests that each alert fires.
groups:
  # If Prometheus scrapes every 5 s, the alert for a flood fires within ten seconds of the flood's start.
  - name: smsfilter-floods
    interval: 2s
    rules:
      - alert: SmsfilterSuspiciousCampaign
        expr: smsfilter_suspicious_campaigns > 0
        labels: {severity: critical}
        annotations: {summary: A flood is growing or a trusted template has a new target. Rule on it in review.}
      - alert: SmsfilterCustomerNeedsAttention
        expr: smsfilter_customer_notice == 1
        labels: {severity: critical}
        annotations:
          summary: Customer {{ $labels.customer }} may have been taken over ({{ $labels.sign }}). See smsfilter customers show.

  - name: smsfilter
    rules:
      # If under half of the messages get a label, precision and recall are taken from the random audits,
      # because the other labels describe only the messages that people chose to report. Each figure is
      # the top of its 95% interval, so that a handful of messages raises no false alarm.
      - record: smsfilter:precision
        expr: >-
          (smsfilter_precision_high and smsfilter_label_coverage >= 0.5 and smsfilter_window >= 200)
          or (smsfilter_audit_precision_high and smsfilter_label_coverage < 0.5)
      - record: smsfilter:recall
        expr: >-
          (smsfilter_recall_high and smsfilter_label_coverage >= 0.5 and smsfilter_window >= 200)
          or (smsfilter_audit_recall_high and smsfilter_label_coverage < 0.5)

      - alert: SmsfilterBlocksHam
        expr: smsfilter:precision < 0.95
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Real messages are being blocked. Label them as ham or roll the model back.}
      - alert: SmsfilterMissesSpam
        expr: smsfilter:recall < 0.8
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Spam is getting through. Review the unsure messages.}
      - alert: SmsfilterQualityUnknown
        expr: smsfilter_label_coverage < 0.5 and smsfilter_audit_window < 200
        for: 1d
        labels: {severity: info}
        annotations: {summary: Too few labels and audits to judge the filter. Review some messages.}
      - alert: SmsfilterHolding
        expr: smsfilter_holding == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: The traffic is unfamiliar so little is blocked. Label some of it.}
      - alert: SmsfilterDrift
        expr: increase(smsfilter_drifts_total[1h]) > 0
        labels: {severity: info}
        annotations: {summary: The error rate has risen.}

      - alert: SmsfilterServeGone
        expr: up{job="smsfilter"} == 0 or absent(smsfilter_redis_up)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A serve or smpp process does not answer. If none does no other alert can fire.}
      - alert: SmsfilterRedisDown
        expr: smsfilter_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: Redis does not answer. Every verdict is degraded.}
      - alert: SmsfilterRedisFull
        expr: smsfilter_out_of_memory == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis is out of memory ({{ $labels.cause }}), so nothing is filtered. See smsfilter health.
      - alert: SmsfilterRetentionShortened
        expr: smsfilter_retention_shortened == 1
        for: 10m
        labels: {severity: info}
        annotations: {summary: Records are dropped early to fit the memory of Redis. Raise maxmemory to keep more.}
      - alert: SmsfilterNoWorkers
        expr: smsfilter_workers == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No worker is running. Messages wait in the stream.}
      - alert: SmsfilterBacklogOld
        expr: smsfilter_backlog_age_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: Messages wait for over a minute. Add workers.}
      - alert: SmsfilterGroupStalled
        expr: smsfilter_group_stalled == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is not reading {{ $labels.stream }}. It will stop all producers.
      - alert: SmsfilterDegraded
        expr: increase(smsfilter_degraded_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Some messages get no verdict in time.}
      - alert: SmsfilterProxyTurnsClientsAway
        expr: increase(smsfilter_smpp_turned_away_total[5m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: The SMPP proxy cannot reach its upstream or has too many clients.}
      - alert: SmsfilterSlow
        expr: histogram_quantile(0.99, rate(smsfilter_time_to_verdict_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: One request in a hundred takes over 250 ms.}
      - alert: SmsfilterDeadLetters
        expr: increase(smsfilter_dead_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: Entries were refused. See smsfilter dead list.}
      - alert: SmsfilterLostMessages
        expr: increase(smsfilter_lost_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: Something else is trimming the input stream.}
