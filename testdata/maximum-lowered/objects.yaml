apiVersion: towers.example.com/v1
kind: Lift
metadata: {name: freight, namespace: default}
spec: {floors: 4, load: 1500}
