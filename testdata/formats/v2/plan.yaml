apiVersion: crdplan/v2
kind: Plan
checksum: b4e19602271107734ece0fc1df6588063103af2ed9b829736f094dbc3fc520d6
verdict: safe-with-plan
kubernetesVersion: "1.34"
cluster: d0e06c17-c3ee-4d44-be46-92d072f5c368
showsValues: false
identity:
  from: v1
  file: testdata/every-rule/new.yaml
steps:
- id: backup/buses.example.com
  action: backup
  crd: buses.example.com
  what: Save the CRD and its objects to this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd buses.example.com -o json && kubectl get buses.v1.example.com -A -o json --show-managed-fields) > buses.example.com.json
- id: backup/trams.example.com
  action: backup
  crd: trams.example.com
  what: Save the CRD and its objects to this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd trams.example.com -o json && kubectl get trams.v1.example.com -A -o json --show-managed-fields) > trams.example.com.json
- id: bridge/buses.example.com
  action: bridge
  crd: buses.example.com
  what: Install a temporary CRD that holds old and new fields, serves v1, and still stores v1.
  why: No value is pruned under it, whichever operator writes.
  precondition: Every object, simulated again, keeps its values under it.
  undo: "`crdplan rollback` puts the old CRD back."
  kubectl: crdplan report PLAN --body bridge/buses.example.com | kubectl apply --server-side --force-conflicts -f -
- id: transform/buses.example.com
  action: transform
  stage: expand
  rules:
  - move:
      from: spec.stops[].wait
      to: spec.stops[].dwell
  - map:
      path: spec.seats
      values:
        many: 80
  - convert:
      path: spec.seats
      to: integer
  - set:
      path: spec.depot
      value: north
  - drop:
      path: spec.conductor
  crd: buses.example.com
  what: Apply the rules (move spec.stops[].wait to spec.stops[].dwell, map spec.seats, convert spec.seats, set spec.depot and drop spec.conductor), and leave the old fields in place.
  why: The new operator needs the new fields, and the old one still reads the old.
  precondition: The CRD is as the plan expects.
  undo: "`crdplan rollback` restores the values from the backup."
- id: install/trams.example.org
  action: install
  crd: trams.example.org
  what: Install the new CRD.
  why: The CRD is new.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: "`crdplan rollback` puts the old CRD back. One that is new stays."
  kubectl: crdplan report PLAN --body install/trams.example.org | kubectl apply --server-side --force-conflicts -f -
- id: copy/trams.example.com
  action: copy
  to: trams.example.org
  crd: trams.example.com
  what: Copy each object to trams.example.org, and point its dependents at the copy. The originals stay.
  why: The new operator looks only at the new CRD.
  precondition: The new CRD is served, and no other object has a copy's name.
  undo: "`crdplan rollback` points dependents back at the originals. The copies stay."
- id: upgrade-operator
  action: upgrade-operator
  crd: null
  what: Upgrade the operator, without letting its installer touch the CRDs.
  why: "The rest would break the old operator, or needs the new one: Bus has a field that moves and Tram is replaced by another CRD."
  precondition: The CRDs serve both the old operator and the new.
  undo: "`crdplan rollback` stops for you to downgrade it."
- id: transform-2/buses.example.com
  action: transform
  stage: contract
  rules:
  - move:
      from: spec.stops[].wait
      to: spec.stops[].dwell
  - map:
      path: spec.seats
      values:
        many: 80
  - convert:
      path: spec.seats
      to: integer
  - set:
      path: spec.depot
      value: north
  - drop:
      path: spec.conductor
  crd: buses.example.com
  what: Apply the rules (move spec.stops[].wait to spec.stops[].dwell, map spec.seats, convert spec.seats, set spec.depot and drop spec.conductor) for good.
  why: The old operator is gone, so the old fields can go too.
  precondition: The CRD is as the plan expects.
  undo: "`crdplan rollback` restores the values from the backup."
- id: install/buses.example.com
  action: install
  crd: buses.example.com
  what: Install the new CRD.
  why: All stored objects are now compatible with the target CRD.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: "`crdplan rollback` puts the old CRD back. One that is new stays."
  kubectl: crdplan report PLAN --body install/buses.example.com | kubectl apply --server-side --force-conflicts -f -
- id: copy-2/trams.example.com
  action: copy
  to: trams.example.org
  crd: trams.example.com
  what: Copy each object to trams.example.org, and point its dependents at the copy. The originals stay.
  why: Originals may have been created or edited while the operator was upgraded.
  precondition: The new CRD is served, and no other object has a copy's name.
  undo: "`crdplan rollback` points dependents back at the originals. The copies stay."
- id: verify/buses.example.com
  action: verify
  crd: buses.example.com
  what: Compare every object with the backup and the prediction.
  why: The plan was proved in a simulation; this checks the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
- id: verify/trams.example.com
  action: verify
  crd: trams.example.com
  what: Compare every object with the backup and the prediction.
  why: The plan was proved in a simulation; this checks the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
findings:
- check: field-pruned
  severity: error
  crd: buses.example.com
  version: v1
  path: spec.conductor
  count: 1
  examples:
  - namespace: default
    name: night
  consequence: Values at spec.conductor would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: drop spec.conductor."
  decision: false
  step: transform/buses.example.com
  location:
    file: testdata/every-rule/new.yaml
    line: 18
- check: field-pruned
  severity: error
  crd: buses.example.com
  version: v1
  path: spec.stops[].wait
  count: 1
  examples:
  - namespace: default
    name: night
  consequence: Values at spec.stops[].wait would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: move spec.stops[].wait to spec.stops[].dwell."
  decision: false
  step: transform/buses.example.com
  location:
    file: testdata/every-rule/new.yaml
    line: 29
- check: field-type-changed
  severity: error
  crd: buses.example.com
  version: v1
  path: spec.seats
  count: 2
  examples:
  - namespace: default
    name: night
  - namespace: default
    name: school
  consequence: spec.seats would hold values that are not of type integer, and a typed controller could not list any object of this kind.
  evidence: It was string. The server converts nothing.
  remedy: The rules correct the objects first.
  decision: false
  step: transform/buses.example.com
  location:
    file: testdata/every-rule/new.yaml
    line: 20
- check: default-unreachable
  severity: warning
  crd: buses.example.com
  version: v1
  path: spec.doors
  count: 2
  examples:
  - namespace: default
    name: night
  - namespace: default
    name: school
  consequence: Objects without spec.doors would not get the new defaults below it.
  evidence: The new defaults are on automatic.
  remedy: "If every object should get them, the CRD needs default: {} on spec.doors."
  decision: false
  accepted: set by the operator
  location:
    file: testdata/every-rule/new.yaml
    line: 21
- check: crd-missing
  severity: warning
  crd: trams.example.com
  version: null
  path: null
  count: 1
  examples:
  - namespace: default
    name: circle
  consequence: An installer that prunes would delete this CRD and all its objects.
  evidence: It is installed, and the new release lacks it. trams.example.org may replace it.
  remedy: "Its objects are copied to trams.example.org. Once the new operator has taken over, remove the originals' finalizers and run: kubectl delete crd trams.example.com"
  decision: false
  step: copy/trams.example.com
- check: schema-changed
  severity: note
  crd: buses.example.com
  version: v1
  path: null
  count: 0
  examples: []
  consequence: "The schema changes: 1 field added, 2 fields removed, 2 keywords changed."
  evidence: The installed v1 was compared with the new v1.
  remedy: Nothing. A change that affects a stored object has a finding of its own.
  decision: false
  location:
    file: testdata/every-rule/new.yaml
    line: 9
releases: []
crds:
- name: buses.example.com
  change: changed
  uid: 5a57e9f1-e65c-471d-a8c2-59ae60d495ea
  generation: 1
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
  samples:
  - namespace: default
    name: night
    changes:
    - path: spec.conductor
      effect: pruned
      type: string
    - path: spec.stops[].wait
      effect: pruned
      type: integer
    fields:
    - path: spec.stops[].wait
      before:
        state: holds
        type: integer
      afterPlainApply:
        state: absent
      afterPlan:
        state: moved
        to: spec.stops[].dwell
    - path: spec.seats
      before:
        state: holds
        type: string
      afterPlainApply:
        state: unchanged
      afterPlan:
        state: holds
        type: integer
    - path: spec.depot
      before:
        state: absent
      afterPlainApply:
        state: absent
      afterPlan:
        state: holds
        type: string
    - path: spec.conductor
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: absent
  - namespace: default
    name: school
    changes: []
    fields:
    - path: spec.seats
      before:
        state: holds
        type: string
      afterPlainApply:
        state: unchanged
      afterPlan:
        state: holds
        type: integer
- name: trams.example.com
  change: missing
  uid: 5bdb4788-5ab7-4fdf-8645-37d7ba23f8ee
  generation: 1
  storedVersions:
  - v1
  objects: 1
  graph:
    nodes:
    - release: installed
      version: v1
      served: true
      storage: true
      stored: true
    edges: []
- name: trams.example.org
  change: added
  storedVersions: null
  objects: 0
  graph:
    nodes:
    - release: target
      version: v1
      served: true
      storage: true
      stored: false
    edges: []
bodies:
  bridge/buses.example.com:
    from: installed/buses.example.com
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/doors/properties/automatic/default
      value: true
    - op: replace
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/seats
      value:
        x-kubernetes-int-or-string: true
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/stops/items/properties/dwell
      value:
        type: integer
  install/buses.example.com:
    from: bridge/buses.example.com
    patch:
    - op: remove
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/conductor
    - op: replace
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/seats
      value:
        type: integer
    - op: remove
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/stops/items/properties/wait
  install/trams.example.org:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: trams.example.org
    spec:
      conversion:
        strategy: None
      group: example.org
      names:
        kind: Tram
        listKind: TramList
        plural: trams
        singular: tram
      scope: Namespaced
      versions:
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  line:
                    type: integer
                type: object
            type: object
        served: true
        storage: true
  installed/buses.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: buses.example.com
    spec:
      conversion:
        strategy: None
      group: example.com
      names:
        kind: Bus
        listKind: BusList
        plural: buses
        singular: bus
      scope: Namespaced
      versions:
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  conductor:
                    type: string
                  depot:
                    type: string
                  doors:
                    properties:
                      automatic:
                        type: boolean
                    type: object
                  seats:
                    type: string
                  stops:
                    items:
                      properties:
                        name:
                          type: string
                        wait:
                          type: integer
                      type: object
                    type: array
                type: object
            type: object
        served: true
        storage: true
  installed/trams.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: trams.example.com
    spec:
      conversion:
        strategy: None
      group: example.com
      names:
        kind: Tram
        listKind: TramList
        plural: trams
        singular: tram
      scope: Namespaced
      versions:
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  line:
                    type: integer
                type: object
            type: object
        served: true
        storage: true
