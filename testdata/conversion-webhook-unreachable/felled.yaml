apiVersion: orchards.example.com/v1beta1
kind: Orchard
metadata:
  name: felled
  namespace: default
spec:
  trees: 0
