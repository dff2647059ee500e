apiVersion: crdplan/v3
kind: Plan
checksum: 857aeea08b58a0658b4ebb3f5d5769794849efe310b8cff8a71617d6d26738f1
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
  what: Save the values at risk in the cluster, and the CRD and its objects on this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd parcels.couriers.example.com -o json && kubectl get parcels.v1.couriers.example.com -A -o json --show-managed-fields) > parcels.couriers.example.com.json
- id: bridge/parcels.couriers.example.com
  action: bridge
  crd: parcels.couriers.example.com
  what: Install a temporary CRD that holds old and new fields, serves v1, and still stores v1.
  why: No value is pruned under it, whichever operator writes.
  precondition: Every object, simulated again, keeps its values under it.
  undo: A rollback of the whole plan puts the old CRD back.
  kubectl: crdplan report PLAN --body bridge/parcels.couriers.example.com | kubectl apply --server-side --force-conflicts -f -
- id: transform/parcels.couriers.example.com
  action: transform
  stage: expand
  rules:
  - move:
      from: spec.reDelivery
      to: spec.redelivery
  crd: parcels.couriers.example.com
  what: Apply the rules (move spec.reDelivery to spec.redelivery), and leave the old fields in place.
  why: The new operator needs the new fields, and the old one still reads the old.
  precondition: The CRD is as the plan expects.
  undo: A rollback of the whole plan restores the values from the backup.
- id: upgrade-operator
  action: upgrade-operator
  crd: null
  what: Upgrade the operator, without letting its installer touch the CRDs.
  why: "The rest would break the old operator, or needs the new one: Parcel has a field that moves."
  precondition: The CRDs serve both the old operator and the new.
  undo: A rollback of the whole plan stops for you to downgrade it.
- id: transform-2/parcels.couriers.example.com
  action: transform
  stage: contract
  rules:
  - move:
      from: spec.reDelivery
      to: spec.redelivery
  crd: parcels.couriers.example.com
  what: Apply the rules (move spec.reDelivery to spec.redelivery) for good.
  why: The old operator is gone, so the old fields can go too.
  precondition: The CRD is as the plan expects.
  undo: A rollback of the whole plan restores the values from the backup.
- id: install/parcels.couriers.example.com
  action: install
  crd: parcels.couriers.example.com
  what: Install the new CRD.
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
  remedy: "A rule decides: move spec.reDelivery to spec.redelivery."
  handledBy: plan
  decision: false
  step: transform/parcels.couriers.example.com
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
  savedBytes: 160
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
        state: moved
        to: spec.redelivery
bodies:
  bridge/parcels.couriers.example.com:
    from: installed/parcels.couriers.example.com
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/redelivery
      value:
        properties:
          attempts:
            type: integer
          depot:
            type: string
        type: object
  install/parcels.couriers.example.com:
    from: bridge/parcels.couriers.example.com
    patch:
    - op: remove
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/reDelivery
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
