# The registry. Every replica mounts it, so it needs a storage class that many nodes can share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: xbertd-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 5Gi }
