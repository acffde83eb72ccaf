# A Ray cluster for `capd eval --runtime ray`. README.md says how to use it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: capd-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: capd
spec:
  rayVersion: 2.61.0
  # Whoever can reach Ray can run code on its nodes.
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # no daemon here: the head runs `capd eval`, and holds the run folders
    template:
      spec:
        automountServiceAccountToken: false
        containers:
          - name: ray-head
            image: registry.example.com/capd-ray:1
            workingDir: /runs
            env:
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
            envFrom:
              - secretRef: {name: capd-keys, optional: true}
            resources:
              requests: {cpu: "4", memory: 8Gi}
              limits: {memory: 8Gi}
            volumeMounts:
              - {name: runs, mountPath: /runs}
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: capd-runs}
  workerGroupSpecs:
    - groupName: daemons
      replicas: 4
      minReplicas: 1
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          hostUsers: false # Kubernetes unmasks /proc only in a pod with its own user namespace
          shareProcessNamespace: true # KubeRay replaces the image's init, so the pod's reaps
          containers:
            - name: ray-worker
              image: registry.example.com/capd-ray:1
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              envFrom:
                - secretRef: {name: capd-keys, optional: true}
              # The three that sandboxes need, as in docs/image.md.
              securityContext:
                seccompProfile: {type: Localhost, localhostProfile: capd/seccomp.json}
                appArmorProfile: {type: Unconfined}
                procMount: Unmasked
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {cpu: "8", memory: 32Gi}
