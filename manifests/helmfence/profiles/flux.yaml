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
