<Server port="-1">
  <Service name="Catalina">
    <Connector port="{{.Port}}" maxThreads="{{.Workers}}" minSpareThreads="{{.Workers}}"
               maxConnections="{{.Workers}}" acceptCount="{{.Backlog}}"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps" autoDeploy="false" deployOnStartup="false">
        <Context path="" docBase="ROOT">
          <JarScanner scanClassPath="false"/>
          <Resource name="jdbc/lab" type="javax.sql.DataSource"
                    factory="org.apache.tomcat.jdbc.pool.DataSourceFactory"
                    driverClassName="org.mariadb.jdbc.Driver"
                    url="jdbc:mariadb://{{.Database.Address}}/lab" username="root" password=""
                    initialSize="{{.Workers}}" minIdle="{{.Workers}}" maxIdle="{{.Workers}}" maxActive="{{.Workers}}"/>
        </Context>
      </Host>
    </Engine>
  </Service>
</Server>
