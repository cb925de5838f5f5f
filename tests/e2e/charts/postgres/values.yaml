replicas: 1
# What becomes of the claims when the StatefulSet is deleted.
whenDeleted: Delete
# The chart then generates no Secret.
existingSecret: false
# A change restarts the pods.
revision: 1
# Makes an upgrade fail.
broken: false
