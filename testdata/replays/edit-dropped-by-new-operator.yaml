# A user edits the old field, and the new operator then drops it.
rules: [{move: {from: spec.depot, to: spec.garage}}]
expected: {garage: north}
revisions:
  - {metadata: {uid: u, resourceVersion: "1", generation: 1}, spec: {depot: south, garage: south}}
  - {metadata: {uid: u, resourceVersion: "2", generation: 2}, spec: {depot: north, garage: south}}
  - {metadata: {uid: u, resourceVersion: "3", generation: 3}, spec: {garage: south}}
