# Flux as `flux install` or flux-operator sets it up. The chart and the binary both read this file.
mode: enforce
helmControllers:
  - system:serviceaccount:flux-system:helm-controller
fences:
  - finalizer: flux-plunger.cozystack.io/uninstall-fence
    manager: flux-plunger
    owners:
      - system:serviceaccount:cozy-fluxcd:flux-plunger
exempt: []
neverRefused:
  # Empties every release's finalizers when it removes Flux.
  - system:serviceaccount:flux-system:flux-operator
fenceSuspensions: holds
evictUnreachableAfter: null
protect: stateful
statefulKinds:
  - PersistentVolumeClaim
  - PersistentVolume
  - StatefulSet
  - Namespace
  - CustomResourceDefinition
  - Cluster.postgresql.cnpg.io
  - PostgresCluster.postgres-operator.crunchydata.com
  - postgresql.acid.zalan.do
  - MariaDB.k8s.mariadb.com
  - InnoDBCluster.mysql.oracle.com
  - PerconaXtraDBCluster.pxc.percona.com
  - PerconaServerMongoDB.psmdb.percona.com
  - MongoDBCommunity.mongodbcommunity.mongodb.com
  - RedisFailover.databases.spotahome.com
  - Elasticsearch.elasticsearch.k8s.elastic.co
  - ClickHouseInstallation.clickhouse.altinity.com
  - Kafka.kafka.strimzi.io
  - RabbitmqCluster.rabbitmq.com
  - Database.postgresql.cnpg.io
  - KafkaNodePool.kafka.strimzi.io
  - KafkaTopic.kafka.strimzi.io
  - VMSingle.operator.victoriametrics.com
  - VMCluster.operator.victoriametrics.com
  - VLSingle.operator.victoriametrics.com
  - VLCluster.operator.victoriametrics.com
  - CephCluster.ceph.rook.io
  - CephBlockPool.ceph.rook.io
  - CephFilesystem.ceph.rook.io
  - CephObjectStore.ceph.rook.io
  - ObjectBucketClaim.objectbucket.io
  - Volume.longhorn.io
  - Tenant.minio.min.io
  - PerconaServerMySQL.ps.percona.com
  - ScyllaCluster.scylla.scylladb.com
  - TidbCluster.pingcap.com
  - DataVolume.cdi.kubevirt.io
  - VirtualMachine.kubevirt.io
  # No kept volume makes up for the delete of these.
  - Database.k8s.mariadb.com
  - Vhost.rabbitmq.com
  - Queue.rabbitmq.com
  - Stream.jetstream.nats.io
  - KeyValue.jetstream.nats.io
  - ObjectStore.jetstream.nats.io
  - CephObjectZone.ceph.rook.io
  - CephFilesystemSubVolumeGroup.ceph.rook.io
  - Cluster.cluster.x-k8s.io
  - Terraform.infra.contrib.fluxcd.io
  - CompositeResourceDefinition.apiextensions.crossplane.io
  # Config Connector, and Azure Service Operator.
  - SQLInstance.sql.cnrm.cloud.google.com
  - SQLDatabase.sql.cnrm.cloud.google.com
  - StorageBucket.storage.cnrm.cloud.google.com
  - FlexibleServer.dbforpostgresql.azure.com
  # Crossplane's providers. Its version 2 has the groups with ".m.".
  - Instance.rds.aws.upbound.io
  - Cluster.rds.aws.upbound.io
  - Bucket.s3.aws.upbound.io
  - Table.dynamodb.aws.upbound.io
  - DatabaseInstance.sql.gcp.upbound.io
  - Bucket.storage.gcp.upbound.io
  - FlexibleServer.dbforpostgresql.azure.upbound.io
  - FlexibleServer.dbformysql.azure.upbound.io
  - Account.storage.azure.upbound.io
  - Instance.rds.aws.m.upbound.io
  - Cluster.rds.aws.m.upbound.io
  - Bucket.s3.aws.m.upbound.io
  - Table.dynamodb.aws.m.upbound.io
  - DatabaseInstance.sql.gcp.m.upbound.io
  - Bucket.storage.gcp.m.upbound.io
  - FlexibleServer.dbforpostgresql.azure.m.upbound.io
  - FlexibleServer.dbformysql.azure.m.upbound.io
  - Account.storage.azure.m.upbound.io
  # AWS Controllers for Kubernetes.
  - DBInstance.rds.services.k8s.aws
  - DBCluster.rds.services.k8s.aws
  - Bucket.s3.services.k8s.aws
  - Table.dynamodb.services.k8s.aws
keepVolumes:
  atLeast: 1h
  atMost: 7d
  exceptClasses: []
  scratchOwners:
    - PipelineRun.tekton.dev
    - TaskRun.tekton.dev
    - Workflow.argoproj.io
    - DataUpload.velero.io
    - ReplicationSource.volsync.backube
gkeAutopilot: false
rules: {}
