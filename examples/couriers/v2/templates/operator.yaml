# Stands for the operator's Deployment, so that the example needs no image.
apiVersion: v1
kind: ConfigMap
metadata:
  name: couriers-operator
  namespace: default
data:
  version: 2.0.0
