apiVersion: crdplan/v3
kind: Plan
checksum: e0bc1903abae2b3c455e0b3418ff09c8483a7b038dc50592d9620e61dc47b2ac
verdict: safe-with-plan
kubernetesVersion: "1.34"
cluster: null
showsValues: false
identity:
  file: testdata/field-renamed/new.yaml
steps:
- id: backup/parcels.couriers.example.com
  action: backup
  crd: parcels.couriers.example.com
  what: Save the CRD and its objects to this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd parcels.couriers.example.com -o json && kubectl get parcels.v1.couriers.example.com -A -o json --show-managed-fields) > parcels.couriers.example.com.json
- id: install/parcels.couriers.example.com
  action: install
  crd: parcels.couriers.example.com
  what: Install the new CRD, with the additions that keep values in use.
  why: All stored objects are now compatible with the target CRD.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: A rollback of the whole plan puts the old CRD back. One that is new stays.
  kubectl: crdplan report PLAN --body install/parcels.couriers.example.com | kubectl apply --server-side --force-conflicts -f -
- id: verify/parcels.couriers.example.com
  action: verify
  crd: parcels.couriers.example.com
  what: Compare every object with the backup and the prediction.
  why: The plan was proved in a simulation; this checks the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
findings:
- check: field-pruned
  severity: error
  harm: lost
  crd: parcels.couriers.example.com
  version: v1
  path: spec.reDelivery
  count: 1
  examples:
  - namespace: default
    name: fragile
  consequence: Values at spec.reDelivery would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field. It may have become spec.redelivery.
  remedy: "The plan keeps them, with a preserve-unknown-fields marker on spec. The new operator may ignore them: a rule can move or drop them instead."
  handledBy: plan
  decision: false
  step: install/parcels.couriers.example.com
  suggestions:
  - "{crd: parcels.couriers.example.com, move: {from: spec.reDelivery, to: spec.redelivery}}"
  - "{crd: parcels.couriers.example.com, drop: {path: spec.reDelivery}}"
  location:
    file: testdata/field-renamed/new.yaml
    line: 23
- check: schema-changed
  severity: note
  crd: parcels.couriers.example.com
  version: v1
  path: null
  count: 0
  examples: []
  consequence: "The schema changes: 1 field added, 1 field removed."
  evidence: The installed v1 was compared with the new v1.
  remedy: Nothing. A change that affects a stored object has a finding of its own.
  decision: false
  location:
    file: testdata/field-renamed/new.yaml
    line: 14
releases: []
crds:
- name: parcels.couriers.example.com
  change: changed
  storedVersions:
  - v1
  objects: 2
  graph:
    nodes:
    - release: installed
      version: v1
      served: true
      storage: true
      stored: true
    - release: target
      version: v1
      served: true
      storage: true
      stored: false
    edges:
    - from: 0
      to: 1
      by: unchanged
      onRoute: true
  additions:
  - version: v1
    versionIndex: 0
    path: spec
    kind: marker
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields
      value: true
    fields:
    - reDelivery
  samples:
  - namespace: default
    name: fragile
    fields:
    - path: spec.reDelivery
      before:
        state: holds
        type: object
      afterPlainApply:
        state: absent
      afterPlan:
        state: unchanged
bodies:
  install/parcels.couriers.example.com:
    from: installed/parcels.couriers.example.com
    patch:
    - op: add
      path: /metadata/annotations
      value:
        crdplan.io/additions-v1: "{\"kept\":[{\"fields\":[\"reDelivery\"],\"kind\":\"marker\",\"path\":\"spec\",\"version\":\"v1\"}],\"target\":\"b5c12b4f8b48\"}"
    - op: replace
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec
      value:
        properties:
          grams:
            type: integer
          redelivery:
            properties:
              attempts:
                type: integer
              depot:
                type: string
            type: object
        type: object
        x-kubernetes-preserve-unknown-fields: true
  installed/parcels.couriers.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: parcels.couriers.example.com
    spec:
      conversion:
        strategy: None
      group: couriers.example.com
      names:
        kind: Parcel
        listKind: ParcelList
        plural: parcels
        singular: parcel
      scope: Namespaced
      versions:
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  grams:
                    type: integer
                  reDelivery:
                    properties:
                      attempts:
                        type: integer
                      depot:
                        type: string
                    type: object
                type: object
            type: object
        served: true
        storage: true
