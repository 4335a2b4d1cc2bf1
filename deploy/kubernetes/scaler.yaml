apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: xbertd
spec:
  scaleTargetRef: { name: xbertd }
  minReplicaCount: 2
  # The partitions that `xbertd topics create` makes. Further replicas would be idle.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: { stabilizationWindowSeconds: 300 }
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: XBERTD_KAFKA_BROKERS
        consumerGroup: xbertd
        topic: comments
        # KEDA's default is latest. A new xbertd group starts at the earliest record.
        offsetResetPolicy: earliest
        lagThreshold: "10000"
