apiVersion: couriers.example.com/v1alpha1
kind: Parcel
metadata:
  name: fragile
  namespace: default
spec:
  grams: 250
  reDelivery:
    depot: east
    attempts: 3
---
apiVersion: couriers.example.com/v1alpha1
kind: Parcel
metadata:
  name: plain
  namespace: default
spec:
  grams: 900
