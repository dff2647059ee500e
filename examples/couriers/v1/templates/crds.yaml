apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: parcels.couriers.example.com
spec:
  group: couriers.example.com
  scope: Namespaced
  names: {kind: Parcel, plural: parcels}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              grams: {type: integer}
              reDelivery:
                type: object
                properties:
                  depot: {type: string}
                  attempts: {type: integer}
