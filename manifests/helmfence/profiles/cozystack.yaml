# Cozystack, where every Flux controller shares one account. The chart and the binary both read this file.
mode: enforce
helmControllers:
  - system:serviceaccount:cozy-fluxcd:flux
fences:
  - finalizer: flux-plunger.cozystack.io/uninstall-fence
    manager: flux-plunger
    owners:
      - system:serviceaccount:cozy-fluxcd:flux-plunger
exempt:
  # Migrations drop a HelmRelease on purpose, and abort if a finalizer is left.
  - system:serviceaccount:cozy-system:cozystack-migration-hook
  # flux-plunger's shell hook removes every fence by its deadline.
  - system:serviceaccount:cozy-fluxcd:flux-plunger-uninstall-fence-cleanup
  # Clean-up hooks suspend and delete child releases, and clear their finalizers.
  - system:serviceaccount:tenant-*:*-cleanup
  - system:serviceaccount:cozy-keycloak:keycloak-configure-flux-teardown
neverRefused:
  # Empties every release's finalizers when it removes Flux.
  - system:serviceaccount:flux-system:flux-operator
fenceSuspensions: holds
evictUnreachableAfter: null
protect: labelled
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
keepVolumes:
  atLeast: 1h
  atMost: 7d
  exceptClasses: []
rules: {}
