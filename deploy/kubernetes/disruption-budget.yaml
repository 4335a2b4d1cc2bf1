apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: xbertd
spec:
  maxUnavailable: 1
  # In a Postgres or Kafka outage every replica is unready. That must not block draining a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: xbertd }
