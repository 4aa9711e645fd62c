- &a
  name: s
  version: 1.10
  metadata: {k: 1}
  endpoints: [{name: E, request: {name: r, values: [{type: t}]}}]
  nodes:
  - {id: 'n', address: ":80"}
- <<: *a
  name: |
    t
