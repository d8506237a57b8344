<!-- The jars that Hive's functions and formats are written against. `llap setup-java` resolves it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>llap</groupId><artifactId>worker</artifactId><version>1</version><packaging>pom</packaging>
  <properties><hive>4.0.1</hive><hadoop>3.3.6</hadoop></properties>
  <dependencies>
    <dependency><groupId>org.apache.hive</groupId><artifactId>hive-exec</artifactId><version>${hive}</version></dependency>
    <dependency><groupId>org.apache.hive</groupId><artifactId>hive-serde</artifactId><version>${hive}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>${hadoop}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-core</artifactId><version>${hadoop}</version></dependency>
  </dependencies>
</project>
