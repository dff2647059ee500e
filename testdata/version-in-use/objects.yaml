apiVersion: pools.example.com/v1
kind: Pool
metadata:
  name: east
  namespace: default
  managedFields:
  - {manager: flux, operation: Apply, apiVersion: pools.example.com/v1beta1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:asn": {}}}}
spec: {asn: 64512}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: east, namespace: default}
spec:
  maxReplicas: 3
  scaleTargetRef: {apiVersion: pools.example.com/v1beta1, kind: Pool, name: east}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: private-asn}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [pools.example.com], apiVersions: [v1beta1], operations: [CREATE, UPDATE], resources: [pools]}
  validations:
  - expression: object.spec.asn >= 64512
