// Package dropin tests Minnow in Kafka's place: started from the settings of Kafka's images and from its sample file,
// through the image's scripts and the deployment files, under "minnow run", and with consumers that are killed. With the
// soak tag it also builds what is released, and installs it.
package dropin
