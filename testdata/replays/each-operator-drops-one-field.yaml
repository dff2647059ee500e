# Each typed operator drops the field that it does not know.
rules: [{move: {from: spec.depot, to: spec.garage}}]
expected: {garage: south}
revisions:
  - {metadata: {uid: u, resourceVersion: "1", generation: 1}, spec: {depot: south, garage: south}}
  - {metadata: {uid: u, resourceVersion: "2", generation: 2}, spec: {depot: south}}
  - {metadata: {uid: u, resourceVersion: "3", generation: 3}, spec: {}}
