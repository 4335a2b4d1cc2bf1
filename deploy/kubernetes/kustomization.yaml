apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, models.yaml, disruption-budget.yaml, scaler.yaml]
images:
  - name: xbertd
    newTag: 0.1.0
configMapGenerator:
  - name: xbertd
    literals:
      - XBERTD_KAFKA_BROKERS=kafka.kafka.svc:9092
      - XBERTD_REGISTRY=/models
      - XBERTD_METRICS_HOST=0.0.0.0
      - XBERTD_METRICS_PORT=9464
      # With no CPU limit, the worker would count every core of the node.
      - XBERTD_THREADS=2
