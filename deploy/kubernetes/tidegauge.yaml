# Set the image and the config, then: kubectl apply -f deploy/kubernetes/tidegauge.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidegauge
data:
  config.yaml: |
    listen: 0.0.0.0:8470
    state_dir: /var/lib/tidegauge/state
    kafka:
      bootstrap_servers: kafka:9092
    models:
      my_model:
        task: binary
---
apiVersion: v1
kind: Service
metadata:
  name: tidegauge
  labels: {app.kubernetes.io/name: tidegauge}
spec:
  clusterIP: None
  # A daemon that has lost its broker is not ready, and that is when its metrics matter most.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tidegauge}
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidegauge
spec:
  serviceName: tidegauge
  replicas: 1  # A second replica would read the same events and report them again.
  podManagementPolicy: Parallel  # By default, a pod that never became ready is not replaced by an update.
  selector:
    matchLabels: {app.kubernetes.io/name: tidegauge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidegauge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tidegauge
          image: registry.example.com/tidegauge:0.1.0
          args: [run, /etc/tidegauge/config.yaml]
          envFrom:
            - secretRef: {name: tidegauge, optional: true}  # The secrets that the config names.
          ports:
            - {name: http, containerPort: 8470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tidegauge, readOnly: true}
            - {name: data, mountPath: /var/lib/tidegauge}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: tidegauge}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
