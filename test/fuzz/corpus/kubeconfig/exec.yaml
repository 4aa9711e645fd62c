current-context: c
contexts: [{name: c, context: {cluster: k, user: u, namespace: n}}]
clusters:
- name: k
  cluster: {server: s, insecure-skip-tls-verify: no, certificate-authority-data: LS0tLS1CRUdJTg==,
            extensions: [{name: client.authentication.k8s.io/exec, extension: {a: [1, true, "x"]}}]}
users:
- name: u
  user: &user
    exec: {apiVersion: client.authentication.k8s.io/v1, command: c, args: [a], env: [{name: A, value: b}], provideClusterInfo: true}
- {name: v, user: {<<: *user, token: t, client-key-data: YQ==}}
