<mujoco model="empty">
  <include file="arm.xml"/>
  <include file="table.xml"/>
</mujoco>
