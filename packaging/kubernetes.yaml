# A cell of three replicas. docs/containers.md has the steps.
apiVersion: v1
kind: Service
metadata:
  name: chubby
spec:
  clusterIP: None
  # No pod is ready until the pods have found each other by these names.
  publishNotReadyAddresses: true
  selector: {app: chubby}
  ports:
    - {name: cell, port: 7470}
    - {name: metrics, port: 7471}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chubby
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: chubby}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: chubby
spec:
  serviceName: chubby
  replicas: 3
  # The first pod waits for the others, so they must not wait for it.
  podManagementPolicy: Parallel
  # A pod is ready once it reaches the master. This gives it time to catch up before an update takes the next.
  minReadySeconds: 15
  selector:
    matchLabels: {app: chubby}
  template:
    metadata:
      labels: {app: chubby}
    spec:
      # Otherwise a service with a name like chubby-metrics would set CHUBBY_ variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7470
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: chubby}
      containers:
        - name: chubby
          image: chubby
          imagePullPolicy: IfNotPresent
          args: [
            "serve",
            "--secret-file", "/etc/chubby/secret",
            "--seeds", "chubby-0.chubby,chubby-1.chubby,chubby-2.chubby",
            "--expect", "3",
            "--metrics", "0.0.0.0:7471"
          ]
          ports:
            - {name: cell, containerPort: 7470}
            - {name: gossip, containerPort: 7470, protocol: UDP}
            - {name: metrics, containerPort: 7471}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/chubby}
            - {name: secret, mountPath: /etc/chubby, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: chubby, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
