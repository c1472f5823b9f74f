image:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# How the pod gets the GPUs: nvidia-runtime, gpu-operator, gke, eks or amd. docs/deployment.md says what each one does.
platform: nvidia-runtime
gpuOperator:
  # A driver upgrade removes the pods that select this. Before the operator's v26.7, use nvidia.com/gpu.deploy.dcgm-exporter.
  nodeLabel: nvidia.com/gpu.deploy.client
  # True where the operator's cdi.nriPluginEnabled is.
  nri: false

# `none` runs as nobody. `capabilities` runs as root with SYS_PTRACE, DAC_READ_SEARCH and SYSLOG.
# The platform eks adds SYS_ADMIN. With gke and amd the container is privileged, so its root has every capability.
privileges: none
extraCapabilities: []

# The config file's content. After changing `thresholds` or `alerts`, generate the chart's rules again.
config: {}
# A Secret with the key web-config.yml, and the certificates that it names.
webConfigSecret: ""
extraArgs: []
extraEnv: []
port: 19473
# The node's folder for the jobs' accounts. A short init container, as root, hands it to the exporter's user.
# With "" there is no such container, and the accounts last only as long as the pod.
historyFolder: /var/lib/gpuwhy

# These two need `privileges: capabilities`.
# Opens /run/gpuwhy/client.sock on the host, for training pods to mount.
clientSocket: false
# Asks the kubelet which pod a GPU without a process belongs to. Usually /var/lib/kubelet/pod-resources.
kubeletFolder: ""

# `nvidia` where NVIDIA's runtime is not the default. The pod requests no GPU.
runtimeClassName: ""
nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: amd.com/gpu, operator: Exists}
priorityClassName: ""
podAnnotations: {}
# No CPU limit: a throttled exporter would read late.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

monitor:
  # PodMonitor, ServiceMonitor or none.
  kind: PodMonitor
  interval: 15s
  # Added to the endpoint: scheme, tlsConfig, basicAuth and so on.
  endpoint: {}
# Also scrapes /metrics/dcgm, in place of dcgm-exporter. See docs/deployment.md.
dcgm:
  enabled: false
  job: dcgm-exporter
  # With true, a job's pod is in the label `pod`, as OpenCost needs. Otherwise it is in `exported_pod`.
  honorLabels: false
rules:
  enabled: true
alertmanager:
  # The routes and inhibitions, as an AlertmanagerConfig. The operator lets alerts go on to the stack's own routes too,
  # so send job="gpuwhy" to a null receiver there.
  enabled: true
  # Each as in that resource, such as {slackConfigs: [...]}. Nothing is sent until they have a destination.
  receivers:
    page: {}
    ticket: {}
    digest: {}
# On the monitor, the rules and the routes. kube-prometheus-stack selects by `release: ITS-RELEASE-NAME`.
prometheusLabels: {}
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
  annotations: {}
