# For promtool test rules.
rule_files: [../../docs/alerts.yaml]
tests:

# Not for an old version with none, nor for the same name in another namespace.
- interval: 1m
  input_series:
  - {series: 'podreg_nodes{instance="a", namespace="shop", service="orders", version="1"}', values: '2 2 0x9'}
  - {series: 'podreg_nodes{instance="b", namespace="shop", service="orders", version="1"}', values: '2x11'}
  - {series: 'podreg_nodes{instance="a", namespace="other", service="orders", version="1"}', values: '0x11'}
  - {series: 'podreg_nodes{instance="a", namespace="other", service="orders", version="2"}', values: '3x11'}
  alert_rule_test:
  - {eval_time: 1m, alertname: PodregNoLiveNode}
  - eval_time: 4m
    alertname: PodregNoLiveNode
    exp_alerts:
    - exp_labels: {severity: critical, namespace: shop, service: orders}
      exp_annotations:
        summary: shop/orders has no live node
        action: podreg explain orders -n shop

# Not for a short outage.
- interval: 1m
  input_series:
  - {series: 'podreg_synced{instance="a"}', values: '1 0x9'}
  - {series: 'podreg_synced{instance="b"}', values: '1 1 1 1 0 0 1x4'}
  alert_rule_test:
  - eval_time: 5m
    alertname: PodregStaleView
    exp_alerts:
    - exp_labels: {severity: warning, instance: a}
      exp_annotations:
        summary: podregd at a does not follow the API server
        action: Its log, and its /v1/health, give the cause

# The versions may be heard by different replicas. Not where all fail alike, nor for few calls, nor
# for a version that is alone, or has been aborted.
- interval: 1m
  input_series:
  - {series: 'podreg_at_zero{instance="a", namespace="shop", service="orders", version="3"}', values: '1x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="3", outcome="failed"}', values: '0x7 100x2'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="1", outcome="ok"}', values: '0+990x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="1", outcome="failed"}', values: '0+10x10'}
  - {series: 'podreg_routed_calls_total{instance="b", namespace="shop", service="orders", version="2", outcome="ok"}', values: '0+90x10'}
  - {series: 'podreg_routed_calls_total{instance="b", namespace="shop", service="orders", version="2", outcome="failed"}', values: '0+10x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="cache", version="1", outcome="ok"}', values: '0+800x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="cache", version="1", outcome="failed"}', values: '0+200x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="cache", version="2", outcome="ok"}', values: '0+78x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="cache", version="2", outcome="failed"}', values: '0+22x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="rare", version="1", outcome="ok"}', values: '0+990x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="rare", version="1", outcome="failed"}', values: '0x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="rare", version="2", outcome="ok"}', values: '0+5x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="rare", version="2", outcome="failed"}', values: '0+5x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="alone", version="1", outcome="ok"}', values: '0+500x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="alone", version="1", outcome="failed"}', values: '0+500x10'}
  alert_rule_test:
  - eval_time: 10m
    alertname: PodregVersionFailsMore
    exp_alerts:
    - exp_labels: {severity: critical, namespace: shop, service: orders, version: "2"}
      exp_annotations:
        summary: Version 2 of shop/orders fails 10% of its calls, and the others far fewer
        action: podreg abort orders 2 -n shop

# Not for a rolling update's few minutes.
- interval: 1m
  input_series:
  - {series: 'podreg_cut_ratio{instance="a", namespace="shop", service="orders", version="2"}', values: '0.17x12'}
  - {series: 'podreg_cut_ratio{instance="a", namespace="shop", service="orders", version="1"}', values: '0x12'}
  - {series: 'podreg_cut_ratio{instance="a", namespace="shop", service="rolling", version="1"}', values: '0x7 0.2x4'}
  alert_rule_test:
  - eval_time: 12m
    alertname: PodregLoadLimitInForce
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, service: orders, version: "2"}
      exp_annotations:
        summary: Version 2 of shop/orders has too few nodes for its share
        action: podreg route orders -n shop

# Not after an abort that works.
- interval: 1m
  input_series:
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="2", outcome="ok"}', values: '0+60x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="2", outcome="failed"}', values: '0x10'}
  - {series: 'podreg_at_zero{instance="a", namespace="shop", service="orders", version="2"}', values: '0 0 1x8'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="1", outcome="ok"}', values: '0+60x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="orders", version="1", outcome="failed"}', values: '0x10'}
  - {series: 'podreg_at_zero{instance="a", namespace="shop", service="orders", version="1"}', values: '0x10'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="fine", version="2", outcome="ok"}', values: '0 60 120x8'}
  - {series: 'podreg_routed_calls_total{instance="a", namespace="shop", service="fine", version="2", outcome="failed"}', values: '0x10'}
  - {series: 'podreg_at_zero{instance="a", namespace="shop", service="fine", version="2"}', values: '0 0 1x8'}
  alert_rule_test:
  - {eval_time: 4m, alertname: PodregCallsToVersionAtZero}
  - eval_time: 5m
    alertname: PodregCallsToVersionAtZero
    exp_alerts:
    - exp_labels: {severity: critical, namespace: shop, service: orders, version: "2"}
      exp_annotations:
        summary: Version 2 of shop/orders gets calls, though it is aborted or at the share 0
        action: podreg route orders -n shop

# One kind after another, and not for refusals of long ago.
- interval: 1m
  input_series:
  - {series: 'podreg_refused_callers_total{instance="a"}', values: '7x5 8x65'}
  - {series: 'podreg_xds_refused_connections_total{instance="a"}', values: '7x15 8x55'}
  - {series: 'podreg_xds_refused_streams_total{instance="a"}', values: '7x25 8x45'}
  - {series: 'podreg_xds_refused_names_total{instance="a"}', values: '7x35 8x35'}
  - {series: 'podreg_http_refused_requests_total{instance="a"}', values: '7x45 8x25'}
  - {series: 'podreg_refused_reports_total{instance="a"}', values: '7x55 8x15'}
  alert_rule_test:
  - {eval_time: 5m, alertname: PodregRefusesClients}
  - eval_time: 7m
    alertname: PodregRefusesClients
    exp_alerts: &refuses
    - exp_labels: {severity: warning, instance: a}
      exp_annotations:
        summary: podregd at a refuses clients
        action: Its log names them, and the rule or the limit
  - {eval_time: 17m, alertname: PodregRefusesClients, exp_alerts: *refuses}
  - {eval_time: 27m, alertname: PodregRefusesClients, exp_alerts: *refuses}
  - {eval_time: 37m, alertname: PodregRefusesClients, exp_alerts: *refuses}
  - {eval_time: 47m, alertname: PodregRefusesClients, exp_alerts: *refuses}
  - {eval_time: 57m, alertname: PodregRefusesClients, exp_alerts: *refuses}
  - {eval_time: 65m, alertname: PodregRefusesClients}
